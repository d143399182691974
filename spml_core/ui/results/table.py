"""The table, what it says, and on COCO the published one beside it."""

import streamlit as st

from spml_core.studies.results import per_class, published
from spml_core.studies.results.figures.of_table import changes
from spml_core.studies.results.glossary import glossary
from spml_core.studies.results.observations import UNDOING, Observations, observe
from spml_core.studies.results.table import MAP, ResultTable
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, tiles, url, widgets
from spml_core.ui.results import cells, undo
from spml_core.ui.results.choosing import choose_measure

KEY = "table"


def show(table: ResultTable) -> None:
    for _, ((row, column), *_) in tiles.clicks(KEY)[-1:]:
        for key, value in (("loss", row), ("bias", column), ("section", "Runs")):
            url.put(key, value)
        st.rerun()
    found, coco = observe(table.cells), published.is_coco(table.store)
    with st.container(horizontal=True, vertical_alignment="center"):
        shown = choose_measure(table)
        synthetic = ":orange-badge[synthetic] " * table.store.dataset.synthetic
        st.container().caption(synthetic + shown.measure.help)
    _ours(shown)
    if challenge := table.challenge():
        (own, bias), (rival, _) = challenge
        pair = {"loss": own, "other_loss": rival, "bias": bias, "other_bias": bias}
        there = {"study": table.study, "share": str(table.full_fraction), "section": "Compare"}
        context.link("results", escape_markdown(f"Is {own} better than {rival}?"), **there | pair)
    if found and UNDOING in found.sentences:
        st.markdown(f"**{UNDOING}** {escape_markdown(found.sentences[UNDOING])}")
    if table.model_note:
        st.caption(f":material/info: {table.model_note}")
    if found:
        _observations(table, found)
    else:
        st.caption("To see what a bias costs, train one loss under uniform and under another bias.")
        context.link("train", "Train more")
    undo.offer(table)
    if coco:
        show_published()
    if warning := per_class.scarcity_warning(table.store):
        st.warning(escape_markdown(warning), icon=":material/warning:")
    if warning := table.edge_warning():
        st.caption(f":material/flag: {warning} The Runs section shows which.")
    with st.expander("What the names mean"):
        for kind, meanings in glossary(table.shown_runs()).items():
            lines = [f"- **{name}**: {meaning}" for name, meaning in meanings.items()]
            st.markdown("\n".join([f"**{kind}**", *lines]) * bool(lines))
    with st.expander("How this study differs from the paper's" if coco else "Settings"):
        widgets.table(published.departures(table), "settings", height="content")


def show_published() -> None:
    st.markdown(
        "**The paper's Table 1** :gray-badge[published, on COCO 2014]", help=published.PAPER
    )
    theirs = published.published_cells()
    with st.container(width=760):
        tiles.draw(
            "published",
            "table",
            *cells.heads(theirs),
            cells.figures(theirs, MAP),
            corner="test mAP",
            hint="Published figures, not measured here.",
        )
    st.caption(" ".join(published.NOTES))


def _ours(table: ResultTable) -> None:
    fewest, most = int(table.cells["seeds"].min()), int(table.cells["seeds"].max())
    seeds = f"{fewest} to " * (fewest < most) + counted(most, "seed")
    changed, spread = (bool(table.cells[name].notna().any()) for name in ("change", "deviation"))
    hints = [f"The mean over {seeds}, ± the standard deviation." if spread else "From one seed."]
    hints += ["Under it is the change against uniform, a label picked at random."] * changed
    hints += ["Click a cell to open its run."]
    tiles.draw(
        KEY,
        "table",
        *cells.heads(table.cells, table),
        cells.figures(table.cells, table.measure, act="open"),
        corner=f"test {table.measure.title}",
        hint=" ".join(hints),
    )
    if table.threshold_note:
        st.caption(escape_markdown(table.threshold_note))


def _observations(table: ResultTable, found: Observations) -> None:
    answers = {question: text for question, text in found.sentences.items() if question != UNDOING}
    for column, (question, answer), bars in zip(
        st.columns(len(answers), border=True, width=520 if len(answers) == 1 else "stretch"),
        answers.items(),
        [found.by_bias, found.by_loss, None],
        strict=False,
    ):
        with column:
            st.markdown(f"**{question}**  \n{escape_markdown(answer)}")
            if bars is None:
                st.caption("Compare tells whether a gap is more than noise.")
            else:
                widgets.chart(changes(table, bars), f"change-{question}")
    if found.omissions:
        st.caption(escape_markdown(found.omissions))
