"""COCO JSON: annotation files and results lists."""
