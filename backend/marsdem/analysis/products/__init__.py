"""What is made from a finished elevation layer."""
