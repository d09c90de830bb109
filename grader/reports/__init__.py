"""What is made of a scored file: the class report and the gradebooks."""
