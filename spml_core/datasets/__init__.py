"""Datasets: the type, its readers and writers, the demo scenes and the COCO downloads."""
