"""What a study of people's answers found."""

from dataclasses import replace

import numpy as np
import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.studies.annotators import figures as plots
from spml_core.studies.annotators.people import AnnotatorStudy
from spml_core.studies.images import picture
from spml_core.studies.images.shots import Shot
from spml_core.studies.style import GREY, colour
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, url, widgets
from spml_core.ui.images import pictures
from spml_core.ui.images.bars import Cell, Column, Row, bars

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
        "Other photographs",
        icon=":material/shuffle:",
        type="tertiary",
        on_click=url.put,
        args=("examples", page + 1),
    )


def headline(study: AnnotatorStudy) -> None:
    st.subheader("Which bias predicts them best?", anchor=False)
    ranked = study.scores.sort_values("log_loss").set_index("bias")["top1"]
    best = next(name for name in ranked.index if name in PAPER_BIASES)
    text = f"Of the paper's biases, **{best}** is least surprised by what was named first."
    if best != "uniform":
        text += f" It guesses that class {ranked[best]:.0%} of the time,"
        text += f" against {ranked['uniform']:.0%} for a blind guess."
    if study.fit:
        a, b = study.fit.choice.exponents.values()
        text += (
            f" **fitted**, which weighs class, size and place together, guesses it "
            f"{ranked['fitted']:.0%} of the time. By its fit, twice the area multiplies the odds "
            f"of being named by {2**a:.2f} (a = {a:.2f}), and twice the distance from the centre "
            f"by {2**-b:.2f} (b = {b:.2f})."
        )
    st.markdown(text)
    for note in study.notes:
        st.info(escape_markdown(note))


def scores(study: AnnotatorStudy) -> None:
    for column, measure in zip(st.columns(2), ("log_loss", "top1"), strict=True):
        with column:
            widgets.chart(plots.scores(study.scores, measure), measure)
    st.caption(
        f"{counted(study.scored_answers, 'answer')} for "
        f"{counted(study.scored_images, 'held-out image')} with two or more classes. "
        f"{study.coverage:.0%} of all {counted(study.answers, 'answer')} name a class of their "
        "image; the rest are left out. Lines are 95% intervals over images.",
        help="Log loss is the mean of −ln P of the class that was named. A first guess is the "
        "bias's likeliest class, with ties shared. Where the answers are enough to fit to, "
        "semantic takes f_i from the counts of first mentions.",
    )
    with st.expander("Scores as a table"):
        widgets.table(study.scores, "annotator-scores", column_config=_SCORE_COLUMNS)


def classes(study: AnnotatorStudy) -> None:
    st.subheader("How often a class is named when it is there", anchor=False)
    table = study.classes[study.classes["answers"] > 0]
    shares = {"named_share": "Named at all"} if study.people.proxy else {}
    shares["first_share"] = "Named first"
    columns = [Column(name, "of its answers", GREY) for name in shares.values()]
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
        bars(Column("Class", "and its answers"), columns, rows, name, sort=0, down=True)
        if study.fit:
            st.caption("Appeal is fitted's weight f_i, on a log scale. 1 is typical.")
    with right:
        st.markdown(f"**{escape_markdown(name)}** beside other classes")
        shots = [
            replace(shot, marked=name) for shot in _shots(study, study.examples(name)[:2].tolist())
        ]
        if (place := pictures.gallery(shots, "class-examples", height=190)) is not None:
            pictures.open_image(shots[place].row, **{"class": name})
    with st.expander("Classes as a table"):
        widgets.table(study.classes, "annotator-classes", column_config=_CLASS_COLUMNS)


def _appeal(weight: float) -> Cell:
    """The bar runs from a thirtieth to thirty times the typical weight."""
    return Cell(float(np.interp(np.log(weight), np.log([1 / 30, 30]), [0, 1])), f"{weight:.2g}")


def _shots(study: AnnotatorStudy, rows: list[int]) -> list[Shot]:
    store, shots = study.people.store, []
    for row, shot in zip(rows, context.lab().shots(store.name, rows, pixels=480), strict=True):
        first = study.named_first(row)
        captions = picture.captions(store, row) if study.people.proxy else []
        captions.sort(key=lambda caption: [m["class"] for m in caption["mentions"][:1]] != [first])
        note = "is named first" if study.people.proxy else "was named"
        shots.append(replace(shot, title=first, note=note, captions=captions[:2]))
    return shots
