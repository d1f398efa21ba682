"""How far measurements on predicted layers stray from the truth: the trials behind their sigmas."""
