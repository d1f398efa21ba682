"""Training and scoring the crater detector."""
