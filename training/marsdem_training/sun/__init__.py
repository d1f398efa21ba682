"""Training of the small network that tells which side the sun is on."""
