"""The image to predict from, and the square grid that a model sees it on."""
