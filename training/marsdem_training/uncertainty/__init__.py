"""Learning the error of a sun-aware model's heights from simulated scenes."""
