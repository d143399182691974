"""Get COCO from its official host or a mirror. Only a preset's addresses are ever fetched."""
