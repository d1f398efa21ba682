"""One prediction from start to finish: scene, model, surface, layers."""
