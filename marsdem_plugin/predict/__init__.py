"""The Predict DEM click: the layer, the choices, the plan and the run."""
