"""The parts of the Annotators page: whose answers are studied, what they show, and saving a fit."""

from dataclasses import replace
from functools import partial

import numpy as np
import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.bias.vocabulary import built_in_vocabulary
from spml_core.pipeline.labels.evidence import (
    describe_fit,
    saved_fit,
    set_vocabulary,
    vocabulary_text,
)
from spml_core.pipeline.stores import DEMO, dataset_names, open_store
from spml_core.pipeline.thumbnails import Shot
from spml_core.studies import annotators, images
from spml_core.studies.annotators import AnnotatorStudy
from spml_core.style import GREY, colour
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, pictures, url, widgets
from spml_core.ui.bias_options import offers
from spml_core.ui.pictures import Cell, Column, Row, bars
from spml_core.ui.widgets import on_disk
from spml_core.workspace.store import Store

CAPTIONS = ""  # no label set can have this name


def choose_people(store: Store) -> tuple[str | None, AnnotatorStudy | None]:
    """Draw the choice of answers. Return the pilot's name (None for captions) and its study."""
    pilots = [offer.bias for offer in offers() if offer.imported]
    names = [CAPTIONS] * (store.dataset.captions is not None) + pilots
    if not names:
        st.info(
            "This dataset has neither captions nor a pilot. Import your annotators' answers "
            "below, or add the dataset again with captions."
        )
        if st.button("See it on the demo", type="primary"):
            context.go_to("annotators", dataset=DEMO)
        return None, None
    name = names[0]
    if len(names) > 1:
        titles = {name: f"Pilot: {name}" if name else "Captions" for name in names}
        name = url.select("Answers from", "pilot", names, format_func=titles.get, width=260)
    if name == CAPTIONS:
        st.markdown(
            "The class that a caption mentions first stands in for the one that its writer would "
            "have named. That is a **proxy**, since word order also follows grammar."
            + " **The demo's captions are simulated.**"
            * store.dataset.synthetic
        )
        if store.dataset.synthetic:
            context.link("datasets", "Get COCO, for real people's captions", section="Get COCO")
    return name or None, annotators.study_annotators(store, context.bias_options(), name or None)


def use_fit(source: Store, pilot: str | None) -> None:
    workspace = context.workspace()
    with st.expander("Use this fit as a bias", icon=":material/save:"):
        st.caption(
            "Make it the `fitted` bias of this dataset, or of another with the same classes. "
            "It is fitted again without that dataset's test images."
        )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            name = url.select("For", "save_for", dataset_names(workspace), source.name, width=260)
            # The key ties a click to the datasets that were on the screen.
            clicked = st.button("Save the fit", key=f"fit-{source.name}-{name}")
        target = open_store(workspace, name)
        with widgets.messages():
            save = partial(annotators.study_annotators, source, context.bias_options(), pilot)
            if clicked and (earlier := save(target).replaced):
                said = f"The earlier fit ({describe_fit(earlier)}) is now in the trash."
                st.warning(escape_markdown(said))
                context.link("datasets", "Restore it from there", "undo", dataset=name)
        if saved := saved_fit(target):
            st.success(escape_markdown(f"On {name}, fitted is {describe_fit(saved)}."))


def vocabulary(store: Store) -> None:
    text = vocabulary_text(store)
    edited = text != built_in_vocabulary()
    fold = st.expander("Change which words name a class", icon=":material/edit:")
    fold.caption(
        f"This dataset's captions are matched with {'your' if edited else 'the built-in'} list "
        "of words for each class. To change it, download it, edit it and upload it."
    )
    with fold.container(horizontal=True):
        widgets.download("Download the vocabulary", text, "vocabulary.txt")
        if edited:
            st.button("Use the built-in one", on_click=set_vocabulary, args=(store, None))
    with fold.form("vocabulary", border=False):
        file = st.file_uploader("An edited vocabulary")
        if st.form_submit_button("Use it") and file:
            with widgets.messages(), on_disk(file) as path:
                set_vocabulary(store, path)
                st.rerun()


EXAMPLES = 4
_NUMBER = st.column_config.NumberColumn
_CLASS_COLUMNS = {
    "class": "Class",
    "answers": _NUMBER("Answers", help="Captions or answers for images that contain the class."),
    "named_share": _NUMBER("Named", format="percent"),
    "first_share": _NUMBER("Named first", format="percent"),
    "weight": _NUMBER("Weight f_i", format="%.3g"),
}
_SCORE_COLUMNS = {"bias": "Bias"} | {
    f"{measure}{end}": _NUMBER(f"{name}{words}", format="%.3f")
    for measure, name in (("log_loss", "Log loss"), ("top1", "Top-1"))
    for end, words in (("", ""), ("_low", " from"), ("_high", " to"))
}


def examples(study: AnnotatorStudy) -> None:
    rows, page = study.examples(), url.bounded("examples", 0, 10**6, 0)
    rows = np.roll(rows, -page * EXAMPLES)[:EXAMPLES].tolist()
    shots = [replace(shot, marked=shot.title) for shot in _shots(study, rows)]
    if (place := pictures.gallery(shots, "examples", height=215)) is not None:
        pictures.open_image(rows[place])
    st.button(
        "Other images",
        icon=":material/shuffle:",
        type="tertiary",
        on_click=url.put,
        args=("examples", page + 1),
    )


def scores(study: AnnotatorStudy) -> None:
    st.subheader("Which bias guesses the class that is named first?", anchor=False)
    words, chart = st.columns([2, 3], gap="medium")
    words.markdown(_headline(study))
    with chart:
        widgets.chart(annotators.score_chart(study.scores, "top1"), "top1")
    sample = (
        f"Scored on {counted(study.scored_answers, 'answer')} for "
        f"{counted(study.scored_images, 'held-out image')} with two or more classes, with 95% "
        f"intervals. Only answers that name a class of their image count: {study.coverage:.0%}."
    )
    st.caption(escape_markdown(" ".join([sample, *study.notes])))
    with st.expander("A stricter score, and the table", icon=":material/table:"):
        st.caption(
            "Log loss also punishes a bias that is too sure: it grows as the bias gives a lower "
            "probability to the class that was named. If there are enough answers, the semantic "
            "bias uses how often each class was named first."
        )
        widgets.chart(annotators.score_chart(study.scores, "log_loss"), "log_loss")
        widgets.table(study.scores, "annotator-scores", column_config=_SCORE_COLUMNS)
        if study.fit:
            st.caption(escape_markdown(f"fitted is {describe_fit(study.fit)}."))


def _headline(study: AnnotatorStudy) -> str:
    right = study.scores.set_index("bias")["top1"]
    text = f"A random pick, as benchmarks make it, is right {right['uniform']:.0%} of the time."
    best = str(right[right.index.isin(PAPER_BIASES)].idxmax())
    if best != "uniform":
        text += f" Of the paper's biases, **{best}** is right most often: {right[best]:.0%}."
    if study.fit:
        a, b = study.fit.choice.exponents.values()
        text += (
            "\n\n**fitted** learns from people how class, size and place count together, and gets "
            f"{right['fitted']:.0%}. An object of twice the area is {2**a:.2f} times as likely "
            f"to be named as its neighbour, and one twice as far from the centre {2**-b:.2f} times."
        )
    return text


def classes(study: AnnotatorStudy) -> None:
    st.subheader("How often a class is named when it is there", anchor=False)
    table = study.classes[study.classes["answers"] > 0]
    shares = {"named_share": "Named at all"} if study.people.proxy else {}
    shares["first_share"] = "Named first"
    answers = "captions" if study.people.proxy else "answers"
    columns = [Column(name, f"of its {answers}", GREY) for name in shares.values()]
    columns += [Column("Appeal", "at equal size", colour("fitted"))] if study.fit else []
    rows = [
        Row(
            line["class"],
            line["answers"],
            [Cell(line[share]) for share in shares] + [_appeal(line["weight"])] * bool(study.fit),
        )
        for line in table.to_dict("records")
    ]
    name = url.one_of("class", table["class"].tolist())
    left, right = st.columns([7, 6], gap="medium")
    with left:
        bars(Column("Class", f"and its {answers}"), columns, rows, name, sort=0, down=True)
        if study.fit:
            st.caption(
                "Appeal compares classes at equal size and position. A class with an appeal of 2 "
                "is named twice as readily as a typical one."
            )
    with right:
        st.markdown(f"Images with **{escape_markdown(name)}** in a box, and what was named")
        shots = [
            replace(shot, marked=name) for shot in _shots(study, study.examples(name)[:2].tolist())
        ]
        if (place := pictures.gallery(shots, "class-examples", height=190)) is not None:
            pictures.open_image(shots[place].row, **{"class": name})
    with st.expander("Every class, as a table", icon=":material/table:"):
        widgets.table(study.classes, "annotator-classes", column_config=_CLASS_COLUMNS)


def _appeal(weight: float) -> Cell:
    """Return a bar whose scale runs from 1/30 to 30 times the typical weight."""
    return Cell(float(np.interp(np.log(weight), np.log([1 / 30, 30]), [0, 1])), f"{weight:.2g}")


def _shots(study: AnnotatorStudy, rows: list[int]) -> list[Shot]:
    store, shots = study.people.store, []
    for row, shot in zip(rows, pictures.shots(rows, pixels=480), strict=True):
        first = study.named_first(row)
        captions = images.captions(store, row) if study.people.proxy else []
        captions.sort(key=lambda caption: [m["class"] for m in caption["mentions"][:1]] != [first])
        note = "is named first" if study.people.proxy else "was named"
        shots.append(replace(shot, title=first, note=note, captions=captions[:2]))
    return shots
