"""YOLO text labels: Ultralytics, Darknet and labelImg."""
