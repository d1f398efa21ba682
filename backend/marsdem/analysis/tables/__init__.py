"""Reading and writing files of features."""
