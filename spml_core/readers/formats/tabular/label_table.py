"""A table of labels: finding it, proposing a mapping, and applying that unless it is in doubt."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from spml_core.readers.formats.other_tools import refuse_other_tool
from spml_core.readers.formats.tabular import box_table, tool_records
from spml_core.readers.formats.tabular.header import names_images, photo_cells, read_by_values
from spml_core.readers.formats.tabular.image_column import with_images
from spml_core.readers.formats.tabular.proposing import Proposer, propose_image
from spml_core.readers.formats.tabular.rows import part_of
from spml_core.readers.formats.tabular.split_column import divide
from spml_core.readers.parsing import grids
from spml_core.readers.parsing.json_files import holds_json_table
from spml_core.readers.parsing.tables import Table, find_header
from spml_core.readers.parsing.values import as_text
from spml_core.readers.parsing.xml_files import read_xml
from spml_core.readers.parts.choices import Ambiguous, Proposal
from spml_core.readers.parts.part import Part, Source

_CLASS_LISTS = re.compile(r"_?(classes|class_?names|labels)\.txt|.*\.names", re.IGNORECASE)
_OTHER_PURPOSE = re.compile(r"caption|click|spotting|submission|readme|^~\$", re.IGNORECASE)
_MOST_CANDIDATES = 50


def find(source: Source) -> list[Path]:
    """A file that was named itself and is nothing else ends here, to be told what it lacks."""
    if not source.path.is_dir():
        return [source.path]
    return next(filter(None, _candidates(source)), [])


def read(source: Source, files: list[Path]) -> list[Part]:
    chosen = source.one_file_per_subset(files)
    return [part for subset, file in chosen.items() for part in _parts(source, file, subset)]


def _candidates(source: Source) -> Iterator[list[Path]]:
    """A folder's tables, the surest kind first."""
    head = source.loader.head

    def among(*suffixes: str) -> list[Path]:
        files = [file for file in source.files(*suffixes) if not _OTHER_PURPOSE.search(file.name)]
        return sorted(files, key=lambda file: len(file.parts))[:_MOST_CANDIDATES]

    def is_labels(table: Table) -> bool:
        return names_images(table) and not table.has("caption") and not box_table.has_boxes(table)

    def lists_photographs(file: Path) -> bool:
        ways = grids.ways_to_split(file.name, head(file, 8192))
        if find_header(ways, lambda table: names_images(table) and not is_labels(table)):
            return False
        # A space may be part of a path, in a list of photographs alone.
        cells = [photo_cells(way(20)) for way in ways]
        return any(2 * found[:, :-1].sum() > len(found) for found in cells) or any(
            2 * found.sum() > len(found) for found in cells[:-1]
        )

    tables = among(".csv", ".tsv")
    yield [file for file in tables if find_header(grids.ways_to_split("", head(file)), is_labels)]
    yield [file for file in among(".json", ".jsonl", ".ndjson") if holds_json_table(head(file))]
    yield [file for file in among(".xml") if "<annotations>" in head(file)]
    yield [file for file in tables + among(".txt", ".lst") if lists_photographs(file)]
    yield among(*grids.WORKBOOKS)


def _parts(source: Source, file: Path, subset: str | None) -> list[Part]:
    loader, choices = source.loader, source.choices
    table = _table(source, file)
    source.proposals.append(Proposal.of(table, choices))  # so that a failure can be shown on it
    image, doubts = propose_image(table, choices)
    table = with_images(loader, table, image.place)
    proposer = Proposer(table, table.columns[image.place], choices, _class_list(source, file))
    mapping, more = proposer.propose(held_out=source.is_test or subset in ("val", "test"))
    states = mapping.states if mapping.has_marks else {}
    proposal = Proposal.of(table, mapping.as_choices(choices), states=states, doubts=doubts or more)
    source.proposals[-1] = proposal
    if proposal.doubts:
        raise Ambiguous(proposal)
    loader.note(f"{table.name} was read with {mapping.describe()}.", "mapping")
    whole = part_of(loader, table, mapping, choices, file.parent, subset)
    return divide(loader, table, mapping.split, mapping.image.codes, whole)


def _table(source: Source, file: Path) -> Table:
    loader = source.loader
    if loader.head(file, 256).startswith("<"):
        records = tool_records.cvat_tags(source, file, read_xml(loader, file))
        ways: list[grids.Way] = [partial(grids.of_records, records)]
    else:
        ways = grids.ways_to_read(loader, file, partial(tool_records.json_records, source, file))
    table = read_by_values(loader, source.name_of(file), ways)
    if any("original_width" in cell for cell in table.rows[:100].flat):
        refuse_other_tool(file, {"original_width"})
    return table


def _class_list(source: Source, table: Path) -> list[str]:
    """The names in a file such as classes.txt, beside the table or at the top of the dataset."""
    for folder in dict.fromkeys([table.parent, source.folder]):
        for file in map(Path, source.loader.files_in(folder, depth=0)):
            if _CLASS_LISTS.fullmatch(file.name) and file != table:
                return [as_text(line) for line in source.loader.read_text(file).strip().split("\n")]
    return []
