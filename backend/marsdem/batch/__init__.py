"""Many images: finding them, running them here or on a cluster, and joining the results."""
