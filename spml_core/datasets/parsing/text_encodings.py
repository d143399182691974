"""Which encoding a file is in."""

import codecs
import re

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def unicode_encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return encoding
    if len(data) > 3 and data[:4].count(0) == 2 and (data[0] == data[2] or data[1] == data[3]):
        return "utf-16-le" if data[0] else "utf-16-be"
    return "utf-8"


def legacy_encoding(data: bytes) -> str:
    """Western text has lone accents among plain letters; detectors misjudge it in short files."""
    sample = data[: 1 << 22]
    if re.search(rb"[\x80-\xff]{3}", sample):
        from charset_normalizer import from_bytes

        if best := from_bytes(b" ".join(re.findall(rb"[\x80-\xff][\x40-\xff]*", sample))).best():
            return best.encoding
    return "Windows-1252"
