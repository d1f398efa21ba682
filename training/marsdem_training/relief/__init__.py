"""Training the bundled sun-aware network."""
