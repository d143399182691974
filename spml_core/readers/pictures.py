"""Checking a dataset's pictures: which can be read, and with which bands and scale."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from spml_core.arrays import Array, Bools
from spml_core.datasets.dataset import Dataset, Verdict
from spml_core.datasets.notes import Note, tally
from spml_core.datasets.rendering import (
    Rendering,
    is_off_scale,
    scale_in_words,
    shared_scale,
)
from spml_core.readers.file_kinds import CAVEATS
from spml_core.readers.photo_files import Survey
from spml_core.text import counted, listed

PICTURES = "pictures"  # the kind of the notes that are written here


def check_pictures(
    dataset: Dataset, survey: Survey, asked: Rendering, *, keeps_splits: bool = False
) -> Dataset:
    """Decode a dataset's photographs, and settle how those with many bands or bits are shown.

    Parameters
    ----------
    dataset : a dataset whose photographs have been found.
    survey : what is known about the files already.
    asked : the user's bands and scale. Without a scale, one is worked out from all the pictures.
    keeps_splits : whether a photograph stays in its split even if it cannot be read.

    Returns
    -------
    The dataset with its `files` and `rendering`, and with a note on every file that is unreadable
    or doubtful.
    """
    files, problems = survey.examine(dataset.photos, survey.files(dataset.photos), asked.bands)
    assert files.looks is not None
    rendering = _settled(asked, files.looks)
    by_cause = defaultdict(list)
    for row, cause in problems.items():
        by_cause[cause].append(Path(dataset.photos[row]).name)
    outcome = "cannot be read" if keeps_splits else "cannot be read, and will not be used"
    notes = [
        Note(tally(names, "file", f"{cause} {outcome}"), PICTURES)
        for cause, names in by_cause.items()
    ]
    for name in asked.as_options().keys() - rendering.as_options().keys():
        notes.append(
            Note(f"No picture needs the given {name}, so that setting is not used.", PICTURES)
        )
    notes += _doubts(dataset, files.looks, rendering)
    others = (note for note in dataset.notes if note.kind != PICTURES)
    return replace(dataset, files=files, rendering=rendering, notes=(*others, *notes))


def _settled(asked: Rendering, looks: Array) -> Rendering:
    """A scale if pictures need one, and no setting that changes none of them."""
    if not looks["verdict"].any():  # the photographs may be found later
        return asked
    levels = looks["levels"][looks["deep"]]
    could_apply = (looks["bands"] >= max((2, *asked.bands))) | (
        looks["verdict"] == Verdict.UNREADABLE
    )
    scale = (asked.scale or shared_scale(levels)) if len(levels) else ()
    return Rendering(asked.bands if could_apply.any() else (), scale)


def _doubts(dataset: Dataset, looks: Array, rendering: Rendering) -> list[Note]:
    notes = []

    def note(which: Bools, noun: str, outcome: str, command: str = "") -> None:
        if names := [Path(dataset.photos[row]).name for row in np.flatnonzero(which)]:
            notes.append(Note(tally(names, noun, outcome), PICTURES, command))

    for verdict, caveat in CAVEATS.items():
        note(looks["verdict"] == verdict, "file", caveat)
    counts, bands = looks["bands"], rendering.bands
    has_choice = counts >= max(2, *bands) if bands else (counts == 2) | (counts > 3)
    for count in np.unique(counts[has_choice]).tolist():
        shown = bands_in_words(bands or (1, 2, 3)[:count])
        pictures = counted((counts == count).sum(), "picture")
        text = f"{pictures} with {count} bands, read with {shown}."
        hint = Note(f"{text} You can choose others.", PICTURES, "--bands")
        notes.append(Note(text, PICTURES) if bands else hint)
    if looks["deep"].any():
        deep = counted(looks["deep"].sum(), "picture")
        text = f"{deep} with more than 8 bits, read with {scale_in_words(rendering.scale)}."
        notes.append(Note(f"{text} You can set another scale.", PICTURES, "--scale"))
        off = looks["deep"] & is_off_scale(looks["levels"], rendering.scale)
        note(off, "picture", "nearly all black or white on that scale")
    return notes


def bands_in_words(bands: tuple[int, ...]) -> str:
    """'band 4 as red, band 3 as green, band 2 as blue'."""
    colours = ["grey"] if len(bands) == 1 else ["red", "green", "blue"]
    return listed([f"band {n} as {colour}" for n, colour in zip(bands, colours, strict=False)])
