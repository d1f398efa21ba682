"""Finding, exporting and running ONNX models."""
