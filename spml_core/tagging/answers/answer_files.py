"""Filled-in files: a list with a row for each question, or a pilot with a column for each class."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parsing.tables import CLASS, FILE, IMAGE_ID, Table, read_table
from spml_core.readers.parsing.values import ABSENT, EMPTY, PRESENT, UNSURE, mark
from spml_core.readers.side_files.matching import ImageFinder, class_places
from spml_core.text import listed
from spml_core.workspace.answers import Answer

ANSWER = "present answer"
MEANINGS: dict[str, bool | None] = dict.fromkeys([EMPTY, *UNSURE])
MEANINGS |= dict.fromkeys(PRESENT, True) | dict.fromkeys(ABSENT, False)
Empty = Literal["absent", "unanswered"]
Cell = tuple[int, str, str]  # the table's row, the class, and what was typed


@dataclass(frozen=True)
class AnswerFile:
    answers: list[Answer]
    unanswered: int
    skipped: int  # answers about images that the dataset does not have
    notes: list[str]


def read_answers(
    path: Path, dataset: Dataset, empty: Empty | None = None, encoding: str | None = None
) -> AnswerFile:
    loader = Loader(encoding=encoding)

    def is_header(table: Table) -> bool:
        is_pilot = bool((class_places(dataset.classes, table.header) >= 0).any())
        return table.has(FILE, IMAGE_ID) and (is_pilot or _is_list(table, dataset))

    expected = "file_name, class and present; or file_name and a column for each class"
    table = read_table(loader, loader.check(path), is_header, expected)
    is_list = _is_list(table, dataset)
    cells = _list_cells(table) if is_list else _pilot_cells(loader, table, dataset)
    values = [_value(table, cell) for cell in cells]
    answered = {cell[0] for cell, value in zip(cells, values, strict=True) if value is not None}
    if not answered:
        raise UserError(f"{path.name} has no answers yet. Fill in yes or no, and save it.")
    if empty is None and not is_list and False not in values:
        empty = "absent"
        ticked = "The file only ticks classes, so in a row with a tick the empty cells were read"
        loader.note(f"{ticked} as absent. Undo that if they are not.", command="--empty unanswered")
    images = _images(loader, table, dataset, answered)
    labels = class_places(dataset.classes, [name for _, name, _ in cells]).tolist()

    given, unanswered, skipped = dataset.labels.only(~dataset.labels.fully_labelled), 0, 0
    found: dict[tuple[int, int], tuple[Answer, int]] = {}
    for (row, name, typed), label, value in zip(cells, labels, values, strict=True):
        image = images[row]
        if image < 0 or label < 0:
            if value is not None and label < 0:
                raise _no_such_class(table.where(row), name, dataset)
            skipped, unanswered = skipped + (value is not None), unanswered + (value is None)
        elif value is not None:
            earlier, its_row = found.get((image, label), (None, 0))
            if earlier and not earlier.implied and earlier.present != value:
                raise UserError(
                    f"{table.where(row)}, contradicts line {table.lines[its_row]} on {name!r} in "
                    f"{dataset.file_names[image]}. Keep one of the two answers."
                )
            found[image, label] = Answer(image, label, value), row
        elif not (given.present[image, label] or given.absent[image, label]):
            if empty == "absent" and mark(typed) == EMPTY and (is_list or row in answered):
                found.setdefault((image, label), (Answer(image, label, False, implied=True), row))
            else:
                unanswered += 1
    if unanswered and not empty and (False not in values or not is_list):
        left = "Empty cells were left unanswered. Say so if they mean absent."
        loader.note(left, command="--empty absent")
    answers = [answer for answer, _ in found.values()]
    return AnswerFile(answers, unanswered, skipped, [*map(str, loader.notes)])


def _is_list(table: Table, dataset: Dataset) -> bool:
    """A pilot's classes may be called `label` and `present`."""
    columns = [table.find(CLASS), table.find(ANSWER)]
    titles = [table.header[column] for column in columns if column is not None]
    return len(titles) == 2 and bool((class_places(dataset.classes, titles) < 0).any())


def _list_cells(table: Table) -> list[Cell]:
    return list(zip(range(len(table.rows)), table.texts(CLASS), table.texts(ANSWER), strict=True))


def _pilot_cells(loader: Loader, table: Table, dataset: Dataset) -> list[Cell]:
    places, cells = class_places(dataset.classes, table.header), []
    for column, (title, place) in enumerate(zip(table.header, places, strict=True)):
        typed = list(table.rows[:, column])
        if place >= 0:
            cells += [(row, title, text) for row, text in enumerate(typed)]
        elif any(typed) and column not in (table.find(FILE), table.find(IMAGE_ID)):
            if title and all(mark(text) in MEANINGS for text in typed):
                raise _no_such_class(table.name, title, dataset)
            loader.note(f"The column {title!r} names no class, and was left unused.")
    return cells


def _value(table: Table, cell: Cell) -> bool | None:
    row, name, typed = cell
    if mark(typed) not in MEANINGS:
        raise UserError(
            f"{table.where(row)}, answers {typed!r} for {name!r}. Write yes or no, 1 or 0, true or "
            "false, or x; or leave it empty."
        )
    return MEANINGS[mark(typed)]


def _images(loader: Loader, table: Table, dataset: Dataset, answered: set[int]) -> list[int]:
    """The image of each row, or -1."""
    images = []
    for row, found in enumerate(ImageFinder(dataset).candidates(table)):
        if len(found) > 1 and _is_list(table, dataset):  # it asks about training images
            found = [each for each in found if dataset.split_names[each] == "train"] or found
        if len(found) > 1 and row in answered:
            raise UserError(
                f"{table.where(row)}, could mean several images "
                f"({listed([dataset.file_names[each] for each in found])}). "
                "Give the file's name with its folder."
            )
        images.append(found[0] if len(found) == 1 else -1)
    lost = [f"line {table.lines[row]}" for row in sorted(answered) if images[row] < 0]
    if len(lost) == len(answered):
        raise UserError(
            f"No answered row of {table.name} names an image of this dataset. "
            f"Use its file names, such as {dataset.file_names[0]!r}."
        )
    loader.count(lost, "row", f"of {table.name} skipped (the image is not in this dataset)")
    return images


def _no_such_class(where: str, name: str, dataset: Dataset) -> UserError:
    own = listed(dataset.classes)
    return UserError(f"{where}: the dataset has no class {name!r}. Use its own names ({own}).")
