"""From a PyTorch checkpoint to an ONNX file. Predicting never imports this package."""
