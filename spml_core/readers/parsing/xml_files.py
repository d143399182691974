"""XML, with its entities left unexpanded."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from spml_core.errors import UserError
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parsing.nesting import check_depth

# Files that say UTF-8 or UTF-16 are often saved otherwise, so those are detected.
_DECLARED_ENCODING = re.compile(r"(?i)<\?xml[^>]*encoding=[\"'](?!utf|uni|\w*-?ascii)([\w-]+)")


def read_xml(loader: Loader, path: Path) -> Element:
    """Read an XML file. Its tags are given in lower case, without their namespace."""
    declared = _DECLARED_ENCODING.match(loader.head(path, 256))
    return parse_xml(loader.read_text(path, declared[1] if declared else None), path.name)


def parse_xml(text: str, name: str) -> Element:
    """As `read_xml`, for text that is part of the file `name`."""
    try:
        root: Element = ElementTree.fromstring(text.lstrip())
    except (DefusedXmlException, ParseError) as error:
        raise UserError(
            f"{name} is truncated, is not valid XML, or declares entities, which are never "
            f"expanded ({error}). Mend it, or export it again."
        ) from error
    check_depth(root, iter, name)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root
