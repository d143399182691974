"""Before a dataset is added: its first rows, what they give, and how they are read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from spml_core.pipeline.datasets.adding import Preview
from spml_core.pipeline.datasets.summary import Summary
from spml_core.readers.formats.registry import FORMATS
from spml_core.readers.parts.choices import NONE, Choices, Doubt, Proposal
from spml_core.text import escape_markdown

_CHOICES = "mapping-choices"
_SEPARATORS = {" ": "Spaces", ",": "Commas", ";": "Semicolons", "|": "Bars"}
_ENCODINGS = ["utf-8", "utf-16", *(f"cp{page}" for page in range(1250, 1258)), "cp932", "gbk"]


def choices(about: object) -> Choices:
    """What the user has said about these files. Other files start afresh."""
    if st.session_state.get("mapping-about") != about:
        st.session_state["mapping-about"], st.session_state[_CHOICES] = about, Choices()
    said: Choices = st.session_state[_CHOICES]
    return said


def show(preview: Preview) -> None:
    said: Choices = st.session_state[_CHOICES]
    proposal = preview.proposal
    with st.container():  # so that the controls keep their place, and stay open
        for number, doubt in enumerate(preview.doubts):
            _ask(number, doubt, said)
        if preview.problem and not preview.doubts:
            st.error(escape_markdown(preview.problem.message), icon=":material/error:")
        if preview.summary:
            show_counts(preview.summary)
        if proposal:
            _first_rows(proposal)
    with st.expander("Change how it is read"), st.container(horizontal=True):
        if proposal:
            _columns(proposal, said)
        _the_rest(preview, said)
    if said.given():
        st.button("Start again", icon=":material/undo:", on_click=_say, args=[Choices()])
    _classes_and_notes(preview)


def _say(said: Choices) -> None:
    st.session_state[_CHOICES] = said


def _first_rows(proposal: Proposal) -> None:
    st.caption(f"The first rows of {escape_markdown(proposal.table)}")
    used = proposal.choices
    roles = dict.fromkeys(used.ignore, "not used") | dict.fromkeys(used.label_column, "labels")
    roles |= {used.value_column: "present?", used.split_column: "split", used.image_column: "image"}
    config = {name: f"{name}  ({roles[name]})" for name in proposal.first_rows if name in roles}
    st.dataframe(proposal.first_rows.head(5), hide_index=True, column_config=config, row_height=28)


def _ask(number: int, doubt: Doubt, said: Choices) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(
            f":orange[:material/help:] **{escape_markdown(doubt.question)}**", width="content"
        )
        for words, more in doubt.readings.items():
            label = escape_markdown(words[:1].upper() + words[1:])
            st.button(label, f"reading-{number}-{words}", on_click=_say, args=[said.joined(more)])


def _control(
    label: str, options: Sequence[Any], value: Any, then: Callable[[Any], Choices], **settings: Any
) -> None:
    """It shows `value`, whoever chose that: a tuple is several. `then` gives the new choices."""
    key = f"mapping-{label}-{hash((st.session_state[_CHOICES], tuple(options), str(value)))}"
    settings |= {"key": key, "width": 195, "on_change": lambda: _say(then(st.session_state[key]))}
    if isinstance(value, tuple):
        st.multiselect(label, options, [each for each in value if each in options], **settings)
    else:
        st.selectbox(label, options, options.index(value) if value in options else None, **settings)


def _columns(proposal: Proposal, said: Choices) -> None:
    used, names = proposal.choices, list(proposal.first_rows.columns)
    others = [name for name in names if name != used.image_column]
    _control(
        "Image column", names, used.image_column, lambda name: replace(said, image_column=name)
    )
    _control(
        "Label columns",
        others,
        used.label_column,
        lambda chosen: replace(said, label_column=tuple(chosen) or (NONE,)),
        placeholder="One for each class",
        help="The columns whose cells name classes. Leave it empty if each class has a column.",
    )
    if not proposal.has_boxes and used.label_column != (NONE,):
        _control(
            "Between labels",
            list(dict.fromkeys([*_SEPARATORS, *used.separator])),
            used.separator,
            lambda chosen: replace(said, separator=tuple(chosen) or (NONE,)),
            format_func=lambda each: _SEPARATORS.get(each, repr(each)),
            placeholder="One label in a cell",
            accept_new_options=True,
        )
        _control(
            "Present or absent in",
            [NONE, *others],
            used.value_column or NONE,
            lambda name: replace(said, value_column=name),
            help="A column that says whether its row's class is in the image, such as 1 or 0.",
        )
    _control(
        "Split column",
        list(dict.fromkeys([NONE, *others, used.split_column or NONE])),
        used.split_column or NONE,
        lambda name: replace(said, split_column=name, test_value=()),
        help="Without one, a fifth is held out to test.",
    )
    if values := proposal.few_values.get(used.split_column):
        _control(
            "Test rows have",
            values,
            said.test_value,
            lambda chosen: replace(said, split_column=used.split_column, test_value=tuple(chosen)),
            placeholder="As they are named",
        )
    for value, state in list(proposal.states.items())[:8]:
        if state != "present":
            _state(value, state, said)


def _state(value: str, state: str, said: Choices) -> None:
    def then(meant: str) -> Choices:
        absent, unknown = ([v for v in each if v != value] for each in (said.absent, said.unknown))
        (absent if meant == "absent" else unknown).append(value)
        return replace(said, absent=tuple(absent), unknown=tuple(unknown))

    _control(escape_markdown(f"“{value}” means"), ["absent", "unknown"], state, then)


def _the_rest(preview: Preview, said: Choices) -> None:
    columns = list(preview.proposal.first_rows.columns) if preview.proposal else []
    classes = preview.summary.classes if preview.summary else []
    _control(
        "Leave out",
        list(dict.fromkeys([*said.ignore, *columns, *classes])),
        said.ignore,
        lambda chosen: replace(said, ignore=tuple(chosen)),
        placeholder="Columns or classes",
        help="Such as a word that stands for no class.",
    )
    _control(
        "Unlisted classes are",
        [True, False],
        said.complete,
        lambda chosen: replace(said, complete=chosen),
        format_func={True: "absent", False: "unknown"}.get,
        placeholder="Detected",
        help="With one label in every image they are taken to be unknown. Choose absent if every "
        "image was checked for every class.",
    )
    _control(
        "Format",
        list(FORMATS),
        said.format,
        lambda chosen: Choices(format=chosen or "", encoding=said.encoding),
        format_func=lambda name: FORMATS[name].title,
        placeholder="Detected",
    )
    _control(
        "Encoding",
        list(dict.fromkeys([*_ENCODINGS, said.encoding or "utf-8"])),
        said.encoding,
        lambda chosen: replace(said, encoding=chosen or ""),
        placeholder="Detected",
        accept_new_options=True,
        help="Change it if accented names look wrong.",
    )


def _classes_and_notes(preview: Preview) -> None:
    if preview.summary is None or (table := preview.counts) is None:
        return
    for note in preview.summary.warnings:
        st.caption(escape_markdown(" ".join(note.text.split())))
    bar = st.column_config.ProgressColumn(
        "Present", format="%d", max_value=int(table["present"].max())
    )
    st.dataframe(
        table,
        hide_index=True,
        height=min(5, len(table)) * 28 + 38,
        row_height=28,
        column_config={"class": "Class", "present": bar, "absent": "Absent", "unknown": "Unknown"},
    )


def show_counts(summary: Summary) -> None:
    with st.container(horizontal=True, gap="medium"):
        st.metric("Images", f"{summary.images:,}", width="content")
        st.metric("Classes", f"{len(summary.classes):,}", width="content")
        if summary.boxes:
            st.metric("Boxes", f"{summary.boxes:,}", width="content")
        if summary.unknown_labels:
            st.metric(
                "Unknown labels",
                f"{summary.unknown_labels:,}",
                help="Pairs of an image and a class that are neither present nor absent.",
                width="content",
            )
        else:
            st.metric(
                "Classes in an average image",
                f"{summary.classes_per_image:.2f}",
                help="The mean over images that have a label. A single-positive label keeps one.",
                width="content",
            )
        st.metric(
            "Train / validation / test",
            " / ".join(f"{size:,}" for size in summary.splits.values()),
            help="Images in each split. Those without any label are in none.",
            width="content",
        )
