"""Exporting a model to ONNX."""
