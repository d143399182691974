"""Where a job's pieces run: in the worker itself, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from spml_core.errors import UserError
from spml_core.jobs.context import Context, Tick, every

Piece = TypeVar("Piece")
Shared = TypeVar("Shared")
Result = TypeVar("Result")


def run_pieces(
    function: Callable[[Piece, Shared, Tick], Result],
    next_piece: Callable[[], Piece | None],
    shared: Shared,
    *,
    context: Context,
    scheduler: str | None,
    on_status: Callable[[Any], None] = lambda status: None,
) -> Iterator[Result]:
    """Yield results as they come. `next_piece` is asked again after each, so work can be added."""
    if scheduler:
        try:
            from spml_core.jobs.cluster import run_on_cluster
        except ImportError as error:
            raise UserError(
                'A scheduler needs Dask. Install it with: pip install "dask[distributed]"'
            ) from error
        yield from run_on_cluster(function, next_piece, shared, context, scheduler, on_status)
        return

    due = every(0.25)

    def tick(status: Callable[[], Any]) -> None:
        context.check()
        if due():
            on_status(status())

    while (piece := next_piece()) is not None:
        yield function(piece, shared, tick)
