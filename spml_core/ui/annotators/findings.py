"""What a study of people's answers found."""

import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.studies.annotators import figures as plots
from spml_core.studies.annotators.people import AnnotatorStudy
from spml_core.text import counted, escape_markdown
from spml_core.ui import widgets

MOST_CLASSES = 80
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


def headline(study: AnnotatorStudy) -> None:
    papers = study.scores[study.scores["bias"].isin(PAPER_BIASES)]
    with st.container(horizontal=True):
        st.metric(
            "Best of the paper's biases",
            papers.sort_values("log_loss")["bias"].iloc[0],
            help="The one with the lowest log loss on held-out images.",
            border=True,
        )
        if study.fit:
            st.metric(
                "Size exponent a",
                f"{study.fit.choice.size_exponent:.2f}",
                help="Fitted weighs a class by f_i × area^a / distance^b. At a = 1, twice the "
                "area is named twice as readily; at 0, size does not matter.",
                border=True,
            )
            st.metric(
                "Distance exponent b",
                f"{study.fit.choice.distance_exponent:.2f}",
                help="At b = 1, twice as far from the centre is named half as readily; "
                "at 0, position does not matter.",
                border=True,
            )
        st.metric(
            "Coverage",
            f"{study.coverage:.1%}",
            help=f"The share of the {counted(study.answers, 'answer')} that name a class which "
            "their image contains. The others are left out.",
            border=True,
        )
    for note in study.notes:
        st.info(escape_markdown(note))


def scores(study: AnnotatorStudy) -> None:
    st.markdown(
        "**How well each bias predicts the class that people name first**",
        help="Log loss is the mean of −ln P of the class that was named. Top-1 is how often the "
        "bias's likeliest class was the one named, with ties shared. Where the answers are "
        "enough to fit to, semantic takes f_i from the counts of first mentions.",
    )
    for column, measure in zip(st.columns(2), ("log_loss", "top1"), strict=True):
        with column:
            widgets.chart(plots.scores(study.scores, measure), measure)
    st.caption(
        f"{counted(study.scored_answers, 'answer')} for "
        f"{counted(study.scored_images, 'held-out image')} with two or more classes. "
        "Lines are 95% intervals over images."
    )
    with st.expander("Scores as a table"):
        widgets.table(study.scores, "annotator-scores", column_config=_SCORE_COLUMNS)


def classes(study: AnnotatorStudy) -> None:
    common = study.classes.nlargest(MOST_CLASSES, "answers").sort_index()
    st.subheader("How often a class is named when it is there", anchor=False)
    if len(common) < len(study.classes):
        st.caption(f"The charts show the {MOST_CLASSES} commonest classes, the table all.")
    widgets.chart(plots.naming(common, first_only=not study.people.proxy), "naming")
    if study.fit:
        st.subheader("Class weights", anchor=False)
        st.caption("How readily a class is named first, at equal size and position. 1 is typical.")
        widgets.chart(plots.weights(common), "weights")
    with st.expander("Classes as a table"):
        widgets.table(study.classes, "annotator-classes", column_config=_CLASS_COLUMNS)
