"""The Table section with its observations, the offer to try other models, and the Names section."""

from collections.abc import Mapping

import streamlit as st

from spml_core.errors import UserError
from spml_core.pipeline.runs.explanations import name_trust, trust_summary
from spml_core.studies.results import per_class, published
from spml_core.studies.results.commentary import OTHER_MODELS, Observations, glossary, observe
from spml_core.studies.results.figures import changes
from spml_core.studies.results.follow_up import plan_follow_up
from spml_core.studies.results.table import MAP, ResultTable
from spml_core.text import counted, escape_markdown, to_csv
from spml_core.training.models import MODELS
from spml_core.training.state import LEAST_EVIDENCE
from spml_core.ui import context, tiles, url, widgets
from spml_core.ui.results import choosing
from spml_core.ui.results.choosing import choose_cell, choose_measure, choose_run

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
    if found and OTHER_MODELS in found.sentences:
        st.markdown(f"**{OTHER_MODELS}** {escape_markdown(found.sentences[OTHER_MODELS])}")
    if table.model_note:
        st.caption(f":material/info: {table.model_note}")
    if found:
        _observations(table, found)
    else:
        st.caption("To see what a bias costs, train one loss under uniform and under another bias.")
        context.link("train", "Train more")
    offer(table)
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
            *choosing.heads(theirs),
            choosing.cell_tiles(theirs, MAP),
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
        *choosing.heads(table.cells, table),
        choosing.cell_tiles(table.cells, table.measure, act="open"),
        corner=f"test {table.measure.title}",
        hint=" ".join(hints),
    )
    if table.threshold_note:
        st.caption(escape_markdown(table.threshold_note))


def _observations(table: ResultTable, found: Observations) -> None:
    answers = {
        question: text for question, text in found.sentences.items() if question != OTHER_MODELS
    }
    for column, (question, answer), bars in zip(
        st.columns(len(answers), border=True, width=520 if len(answers) == 1 else "stretch"),
        answers.items(),
        [found.by_bias, found.by_loss, None],
        strict=False,
    ):
        with column:
            st.markdown(f"**{question}**  \n{escape_markdown(answer)}")
            if bars is None:
                st.caption("Use Compare to see whether a difference is more than noise.")
            else:
                widgets.chart(changes(table, bars), f"change-{question}")
    if found.omissions:
        st.caption(escape_markdown(found.omissions))


def offer(table: ResultTable, names: Mapping[str, str] | None = None) -> None:
    """Draw a button that trains the region models. `names` has descriptions of classes for them."""
    if not table.store.is_current:
        return
    try:
        plan = plan_follow_up(table, names or {}, context.scheduler())
    except UserError as reason:
        st.caption(escape_markdown(f"Other models cannot be tried here. {reason.message}"))
        return
    there = {"study": plan.title, "share": str(table.full_fraction)}
    if not plan.todo():
        if plan.title != table.study:
            context.link("results", "See how far other models undo it", **there)
        return
    reads = any(MODELS[model].reads_names for model in plan.settings.models)
    idea = "Can a model win back what biased labels cost? It can look at each region of an image"
    idea += ", and read what the classes are called." if reads else ", so that small objects count."
    where = f" The runs make a table of their own: {plan.title}." * (plan.title != table.study)
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        label = "Train with these words" if names else "Try to undo it"
        if st.button(label, type="primary", icon=":material/auto_fix_high:"):
            plan.queue(context.queue())
            context.go_to("results", **there)
        with st.container(gap=None):
            if not names:
                st.markdown(idea)
            st.caption(escape_markdown(f"{plan.describe()}{where}"))


def with_names(table: ResultTable) -> list[str]:
    """Return the rows whose runs checked class names against their images."""
    judged = [bool(run.findings.get("trusted")) for run in table.shown_runs()]
    return list(table.frame.loc[judged, "row"].unique())


def show_names(table: ResultTable) -> None:
    store, judged = table.store, table.arranged(with_names(table), {})
    with st.container(horizontal=True, vertical_alignment="bottom"):
        run = choose_run(judged.cell(*choose_cell(judged)))
    st.markdown(escape_markdown(" ".join(trust_summary(store, [run]))))
    st.caption(
        "A name is trusted if the images labelled with its class also look like it to the "
        f"backbone: their **evidence** must reach {LEAST_EVIDENCE:g}, or less for a very common "
        "class. A class with no label follows the majority. To describe a class in other words, "
        "edit **Read as**."
    )
    trust = name_trust(store, run).sort_values("evidence", ignore_index=True)
    config, action = st.column_config, st.container()
    edited = st.data_editor(
        trust,
        key=f"names-{run.key}",
        hide_index=True,
        disabled=not store.is_current or [name for name in trust.columns if name != "read_as"],
        column_config={
            "class": "Class",
            "read_as": config.TextColumn("Read as", width="large"),
            "evidence": config.ProgressColumn(
                "Evidence", format="%.1f", min_value=0, max_value=4, width="medium"
            ),
            "trusted": "Trusted",
            "weight": config.NumberColumn("Weight", help="Of its name, beside what was learnt."),
        },
    )
    words = edited["read_as"].fillna("").str.strip()
    if (words != trust["read_as"]).any():
        other = (words != "") & (words != edited["class"])
        with action:
            offer(table, dict(zip(edited["class"][other], words[other], strict=True)))
    widgets.download("CSV", lambda: to_csv(edited), "names.csv", type="tertiary")
