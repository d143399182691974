"""Adding the user's own data, by path or by upload."""

from typing import Any, NamedTuple

import streamlit as st

from spml_core.datasets import limits
from spml_core.studies.datasets.summary import Summary
from spml_core.text import counted
from spml_core.ui import access, context, widgets
from spml_core.ui.datasets import ways
from spml_core.ui.datasets.stored import announce


class Extra(NamedTuple):
    label: str
    help: str
    several: bool = False


# By the option of `Lab.add` that each one fills.
EXTRAS = {
    "test": Extra(
        "Test annotations", "Without them, a fifth of the images is held out to test on."
    ),
    "images": Extra("Photographs", "Needed only if they are not beside the annotations.", True),
    "captions": Extra("Captions", "COCO captions. They give the semantic bias its weights.", True),
    "spotting": Extra("Spotting clicks", "The objects that people clicked on, as CSV or JSON."),
    "frequencies": Extra("Class frequencies", "A CSV of class and weight, for the semantic bias."),
    "single_positives": Extra(
        "Single positives",
        "A CSV of file_name and class, one row an image, to train on. The annotations above are "
        "then your fully labelled pilot, which gives validation and test.",
    ),
}

_FORMATS = """
**The format is detected.**

- **COCO JSON**, or a COCO folder as it unzips
- **PASCAL VOC** XML
- **YOLO** with its `data.yaml`
- **CSV of boxes**
- **CSV of labels**: a list of classes for each image, or a 0/1 column for each class
- **Cole et al.'s arrays**, with their features

From CVAT, Label Studio or Roboflow, export as COCO or YOLO.
"""


def show() -> None:
    form, formats = st.columns([2, 1], gap="large")
    formats.markdown(_FORMATS)
    formats.caption(limits.describe())
    with form:
        by_path = ways.by_path()
        with st.form("add-dataset"):
            given = _paths() if by_path else _uploads()
            with st.container(horizontal=True, vertical_alignment="bottom"):
                name = st.text_input(
                    "Name",
                    placeholder="Optional",
                    help="The same dataset under the same name updates its photographs and side "
                    "files, and keeps its results.",
                    width=260,
                ).strip()
                submitted = st.form_submit_button("Add dataset", type="primary")
            if submitted:
                with widgets.messages(), st.spinner("Reading the dataset"):
                    known = name in context.lab().datasets()
                    added = (_add_paths if by_path else _add_uploads)(name, given)
                    size = counted(added.images, "image")
                    announce(added.name, f"{'Updated' if known else 'Added'} {added.name}: {size}.")


def _paths() -> dict[str, Any]:
    given = {
        "path": st.text_input(
            "Annotation file, folder or zip",
            placeholder="annotations/instances_train.json",
            help="On the computer that runs this dashboard. Your files are only read.",
        )
    }
    shown, more = st.container(), st.expander("Captions, clicks, frequencies, single positives")
    for option, extra in EXTRAS.items():
        place = shown if option in ("test", "images") else more
        label = "Image folder" if option == "images" else extra.label
        given[option] = place.text_input(label, placeholder="Optional", help=extra.help)
    return given


def _add_paths(name: str, typed: dict[str, Any]) -> Summary:
    rules, lab = access.current(), context.lab()
    path = rules.readable(typed["path"])
    extras: dict[str, Any] = {
        option: rules.readable(typed[option]) for option in EXTRAS if typed[option].strip()
    }
    name = name or lab.free_name(path.name)
    lab.add(name, path, within=rules.data_folder, **extras)
    return lab.summary(name)


def _uploads() -> dict[str, Any]:
    given: dict[str, Any] = {
        "annotations": st.file_uploader(
            "Annotations: a file, several files, or a zip",
            accept_multiple_files=True,
            help="Photographs may come along. A zip keeps the folders, and so the splits.",
        )
    }
    if not access.current().confined:
        given["folder"] = st.text_input(
            "Image folder", placeholder="Optional", help="Spares uploading the photographs."
        )
    with st.expander("Test file, photographs, captions, clicks, frequencies, single positives"):
        for option, extra in EXTRAS.items():
            if extra.several:
                files = st.file_uploader(extra.label, accept_multiple_files=True, help=extra.help)
            else:
                files = [file] if (file := st.file_uploader(extra.label, help=extra.help)) else []
            given[option] = files
    return given


def _add_uploads(name: str, given: dict[str, Any]) -> Summary:
    lab, files, typed = context.lab(), given["annotations"], given.get("folder", "")
    folder = access.current().readable(typed) if typed.strip() else None
    name = name or lab.free_name(files[0].name if len(files) == 1 else "upload")
    extras = {option: given[option] for option in EXTRAS}
    return lab.add_uploads(name, files, extras, folder)
