"""Grading a class in one sitting while the model learns: the loop, its audit and its page."""
