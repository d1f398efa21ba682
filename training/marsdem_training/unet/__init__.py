"""Training the study's U-Nets, in one process or many."""
