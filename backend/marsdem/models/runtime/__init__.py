"""Running a model with ONNX Runtime, on the best device that is shown to work."""
