"""Get COCO from its official host or a mirror. Only a preset's addresses are ever fetched."""

from spml_core.datasets.downloads.archives import (
    bytes_needed,
    fetch_annotations,
    fetch_images,
    images_complete,
)
from spml_core.datasets.downloads.browsing import fetch_photo, read_preset
from spml_core.datasets.downloads.presets import OFFICIAL_MIRROR, PRESETS, Archive, Preset
from spml_core.datasets.downloads.transfer import check_mirror

__all__ = [
    "OFFICIAL_MIRROR",
    "PRESETS",
    "Archive",
    "Preset",
    "bytes_needed",
    "check_mirror",
    "fetch_annotations",
    "fetch_images",
    "fetch_photo",
    "images_complete",
    "read_preset",
]
