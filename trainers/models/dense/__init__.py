"""A dense detection head, on the features of DINOv2 or of MobileNetV4."""
