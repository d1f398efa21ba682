"""An image as the models need it: pixels, mask, ground geometry and sun."""
