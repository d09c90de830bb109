"""What people decided: the store of grades, and the edits that reach it from scored files and samples."""
