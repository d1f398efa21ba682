"""The whole MarsDEMNet study in one run, and its report."""
