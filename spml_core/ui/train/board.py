"""The grid on which cells are trained, watched, cancelled and opened."""

from collections.abc import Callable, Mapping

import streamlit as st

from spml_core.pipeline.runs.grid import Cell, TrainingGrid, describe
from spml_core.pipeline.runs.records import Place
from spml_core.plugins import all_losses
from spml_core.studies.results.commentary import (
    bias_meanings,
    method_meaning,
)
from spml_core.studies.results.table import MAP, model_note
from spml_core.style import GREY
from spml_core.text import counted, escape_markdown
from spml_core.training.losses import Loss
from spml_core.ui import context, tiles, widgets
from spml_core.ui.bias_options import offers
from spml_core.ui.results.choosing import address
from spml_core.ui.tiles import Act, Head, Side, Tile, column_head, row_head
from spml_core.workspace.runs import SCORED_ON

KEY = "board"
Cells = Mapping[Place, Cell]
Click = tuple[str, Act, list[Place] | None]  # the id of the dataset that was shown; None is all


def show(
    grid: TrainingGrid, above: Callable[[TrainingGrid, Cells], None] = lambda grid, cells: None
) -> None:
    """It redraws itself each second while one of its cells is in a job."""
    with widgets.messages():
        _obey(grid, take_clicks())
    lab, losses = context.lab(), all_losses(context.plugin())
    of_biases = bias_meanings() | {offer.bias: offer.description for offer in offers()}
    busy = any(job.active and job.store == grid.store.id for job in lab.jobs())

    @st.fragment(run_every=1 if busy else None)
    def board() -> None:
        for act, places in tiles.clicks(KEY):
            _keep(grid.store.id, act, places)
        if st.session_state.get("board-clicks"):
            st.rerun()  # to plan afresh: the plugin or the dataset may have changed by now
        with widgets.messages():
            cells = lab.cells(grid)
            above(grid, cells)
            _draw(grid, cells, losses, of_biases)

    board()


def take_clicks() -> list[Click]:
    return list(st.session_state.pop("board-clicks", []))


def train_all(grid: TrainingGrid, cells: Cells) -> None:
    """The button for every cell, with how the work stands and the way on to Results."""
    plan, done = grid.plans[0], [run for cell in cells.values() for run in cell.done]
    setup = (
        f"Features and protocol: {plan.title}. Seeds: {', '.join(map(str, plan.settings.seeds))}."
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            "Train all",
            type="primary",
            icon=":material/play_arrow:",
            disabled=not any(cell.todo for cell in cells.values()),
            on_click=_keep,
            args=(grid.store.id, "train", None),
        )
        if done:
            share = next((run.spec.full_fraction for run in done if not run.spec.keeps_all), 0.0)
            context.link("results", "See the results", study=plan.title, share=str(share))
        st.container().caption(f"{_status(grid, cells)}  \n{escape_markdown(setup)}")


def _status(grid: TrainingGrid, cells: Cells) -> str:
    """The jobs themselves are further down than a laptop's screen reaches."""
    jobs = [job for job in context.lab().jobs() if job.store == grid.store.id]
    if any(cell.job for cell in cells.values()) and (going := [job for job in jobs if job.active]):
        job = going[-1]
        doing = f"{job.title}: " * (job.kind != "train")
        return escape_markdown(f"{doing}{job.status}.")
    todo = escape_markdown(describe(cells.values()))
    if todo and jobs and jobs[0].error:
        return f":red[The last job stopped. {escape_markdown(jobs[0].error)}]  \n{todo}"
    return todo or "Every cell is trained."


def _keep(*click: object) -> None:
    st.session_state.setdefault("board-clicks", []).append(click)


def _obey(grid: TrainingGrid, clicks: list[Click]) -> None:
    lab, ours = context.lab(), [(act, at) for id, act, at in clicks if id == grid.store.id]
    for act, places in ours:
        if act == "train":
            lab.start_cells(grid, places)
        elif act == "cancel" and places:
            lab.cancel_cells(grid, places)
    for act, places in ours:
        if act == "open" and places and (cell := lab.cells(grid).get(places[0])) and cell.done:
            shares = grid.plans[0].settings.full_fractions
            context.go_to("results", section="Runs", **address(cell.done[0], shares[0]))
    if ours:
        st.rerun()  # so that what is drawn above shows the job too


def _draw(
    grid: TrainingGrid, cells: Cells, losses: dict[str, Loss], of_biases: dict[str, str]
) -> None:
    def about(meaning: str, side: int, name: str) -> str:
        return f"{meaning} {describe([c for place, c in cells.items() if place[side] == name])}"

    methods = {row: cell.spec.method for (row, _), cell in cells.items()}
    biases = {column: cell.spec.bias for (_, column), cell in cells.items()}
    rows = [row_head(n, m, about(method_meaning(m, losses), 0, n)) for n, m in methods.items()]
    rows += [Head(name, GREY, refusal=why.message) for name, why in grid.refused.items()]
    columns = [column_head(n, b, about(of_biases.get(b, ""), 1, n)) for n, b in biases.items()]
    done = [run for cell in cells.values() for run in cell.done]
    hints = [
        "Click a cell to train it, or the name of a row or column for all of its cells."
        * any(cell.todo for cell in cells.values()),
        "A figure is test mAP, from 0 to 100, and opens its run." * bool(done),
        "Under it is the change against uniform, a label picked at random."
        * any(cell.change is not None for cell in cells.values()),
        *{SCORED_ON[run.scored_on] for run in done},
    ]
    shown = [_tile(place, cell) for place, cell in cells.items()]
    hint = " ".join(filter(None, hints))
    tiles.draw(KEY, "trainer", rows, columns, shown, corner="loss ↓  bias →", hint=hint)
    if note := model_note({method.model for method in methods.values()}):
        st.caption(f":material/info: {note}")


def _tile(place: Place, cell: Cell) -> Tile:
    name, seeds, done = " on ".join(place), len(cell.plan.runs), len(cell.done)
    if cell.job:
        waiting = cell.job.state == "queued" or not cell.progress
        return Tile(
            *place,
            detail="Waiting" if waiting else f"{cell.progress:.0%}",
            about=f"{name}: {done} of {counted(seeds, 'seed')} done. Its job: {cell.job.status}.",
            progress=cell.progress,
            side=Side("cancel", "Cancel", f"Stop {name}. The other cells go on."),
        )
    todo = f"{name}: {describe([cell])}"
    if cell.mean is None:
        return Tile(*place, detail="Train", about=todo, act="train", trainable=True)
    change = "" if cell.change is None else MAP.text(cell.change, "+")
    against = f", {change} against uniform" * bool(change)
    return Tile(
        *place,
        figure=MAP.text(cell.mean),
        detail=change,
        about=f"{name}: {MAP.text(cell.mean)} mAP over {counted(done, 'seed')}{against}. "
        "Click to open it.",
        act="open",
        side=Side("train", f"+{counted(len(cell.todo), 'seed')}", todo) if cell.todo else None,
        tint=(cell.change or 0) / MAP.reach,
        trainable=bool(cell.todo),
    )
