"""Where models come from: the bundled file, the hub, and the cache of exports."""
