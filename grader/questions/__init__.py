"""The question bank, its file, and finding the question that a column or cell stands for."""
