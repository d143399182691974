"""The grid on which cells are trained, watched, cancelled and opened."""

from collections.abc import Callable, Mapping

import streamlit as st

from spml_core.plugins import all_losses
from spml_core.report.glossary import bias_meanings, method_meaning
from spml_core.studies.runs.grid import Cell, Grid, Place, estimate
from spml_core.studies.runs.measures import MAP
from spml_core.studies.runs.naming import row_hue
from spml_core.studies.runs.results import model_note
from spml_core.studies.style import GREY, colour
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, tiles, widgets
from spml_core.ui.bias_options import offers
from spml_core.ui.results.choosing import address
from spml_core.ui.tiles import Head, Side, Tile
from spml_core.workspace.runs import SCORED_ON

KEY = "board"
Cells = Mapping[Place, Cell]


def show(grid: Grid, above: Callable[[Grid, Cells], None] = lambda grid, cells: None) -> None:
    """It redraws itself each second while one of its cells is in a job."""
    lab, meanings = context.lab(), _meanings(grid)
    busy = any(job.active and job.store == grid.store.id for job in lab.jobs())

    @st.fragment(run_every=1 if busy else None)
    def board() -> None:
        with widgets.messages():
            _obey(grid)
        with widgets.messages():
            cells = lab.cells(grid)
            above(grid, cells)
            _draw(grid, cells, *meanings)

    board()


def train_all(grid: Grid, cells: Cells) -> None:
    """The button for every cell, with its estimate and the way on to Results."""
    todo = estimate(cells.values())
    plan, done = grid.plans[0], [run for cell in cells.values() for run in cell.done]
    if not todo:
        working = any(cell.job for cell in cells.values())
        todo = "All that is left is under way." if working else "Every cell is trained."
    seeds = ", ".join(map(str, plan.request.seeds))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            "Train all",
            type="primary",
            icon=":material/play_arrow:",
            disabled=not any(cell.todo for cell in cells.values()),
            on_click=lambda: st.session_state.update({f"{KEY}-all": True}),
        )
        if done:
            share = next((run.spec.full_fraction for run in done if not run.spec.keeps_all), 0.0)
            context.link("results", "See the results", study=plan.title, share=str(share))
        st.caption(escape_markdown(f"{todo} On {plan.title}, with seeds {seeds}."))


def _obey(grid: Grid) -> None:
    lab, clicks = context.lab(), tiles.clicks(KEY)
    if everything := st.session_state.pop(f"{KEY}-all", False):
        lab.start_cells(grid)
    for act, places in clicks:
        if act == "train":
            lab.start_cells(grid, places)
        elif act == "cancel":
            lab.cancel_cells(grid, places)
    for act, places in clicks:
        if act == "open" and (cell := lab.cells(grid).get(places[0])) and cell.done:
            shares = grid.plans[0].request.full_fractions
            context.go_to("results", section="Runs", **address(cell.done[0], shares[0]))
    if clicks or everything:
        st.rerun()  # the whole page, so that it polls and shows the job


def _draw(grid: Grid, cells: Cells, of_rows: dict[str, str], of_biases: dict[str, str]) -> None:
    def head(name: str, side: int, hue: str, meaning: str) -> Head:
        todo = estimate([cell for place, cell in cells.items() if place[side] == name])
        return Head(name, colour(hue), f"{name}: {meaning} {todo}".strip())

    methods = {row: cell.spec.method for (row, _), cell in cells.items()}
    biases = {column: cell.spec.bias for (_, column), cell in cells.items()}
    rows = [head(name, 0, row_hue(method), of_rows[name]) for name, method in methods.items()]
    rows += [Head(name, GREY, refusal=why.message) for name, why in grid.refused.items()]
    columns = [head(name, 1, bias, of_biases.get(bias, "")) for name, bias in biases.items()]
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
    todo = f"{name}: {estimate([cell])}"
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


def _meanings(grid: Grid) -> tuple[dict[str, str], dict[str, str]]:
    losses = all_losses(context.plugin())
    methods = {spec.method for plan in grid.plans for spec in plan.runs + plan.baselines}
    of_biases = bias_meanings() | {offer.bias: offer.description for offer in offers()}
    return {method.name: method_meaning(method, losses) for method in methods}, of_biases
