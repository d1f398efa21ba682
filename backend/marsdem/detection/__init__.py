"""Finding craters: an image is streamed through the detector at every scale, and its finds become one layer."""
