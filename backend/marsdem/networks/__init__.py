"""The networks, in PyTorch. Predicting runs their ONNX exports and never imports this package."""

from marsdem.networks.unet import UNet

__all__ = ["UNet"]
