"""Limits on input. For scale, LVIS has a 1.1 GB file and 1,203 classes, and COCO 2017 is 27 GB."""

GB = 10**9

FILE_BYTES = 2 * GB  # one annotation file, after gunzip
UNPACKED_BYTES = 100 * GB  # one zip
COMPRESSION = 200  # an archive's unpacked size over its packed size
ALWAYS_UNPACKED = GB // 10  # whatever the compression
FILES = 3_000_000  # in one folder or zip
FOLDER_DEPTH = 12
NESTING = 100  # levels in JSON, YAML or XML
PIXELS = 150_000_000  # of one photograph
CLASSES = 5_000
LABEL_CELLS = 2 * GB  # images times classes
# Files with these suffixes are taken for pictures without being opened.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".avif"),
    *(".heic", ".heif", ".hif", ".tif", ".tiff", ".jp2", ".j2k", ".pgm", ".ppm"),
)


def describe() -> str:
    """The limits in one sentence, for help texts."""
    return (
        f"Up to {FILE_BYTES // GB} GB for an annotation file, {UNPACKED_BYTES // GB} GB for a zip "
        f"once unpacked, {FILES:,} files, {PIXELS // 10**6} megapixels for a photograph, "
        f"and {CLASSES:,} classes."
    )


def most_unpacked(packed_bytes: int) -> int:
    """What an archive of this size may unpack to."""
    return min(UNPACKED_BYTES, max(ALWAYS_UNPACKED, COMPRESSION * packed_bytes))
