"""What a model is: its description of itself, its kind and its inputs."""
