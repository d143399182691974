"""Where a job's pieces run: in the worker's own threads, or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from spml_core.errors import UserError
from spml_core.jobs.context import Cancelled, Context, Tick, every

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
    streams: int = 1,
    on_status: Callable[[Any], None] = lambda status: None,
) -> Iterator[Result]:
    """Yield results as they come. `next_piece` is asked again after each, so work can be added.

    Without a scheduler, `streams` pieces are under way at once.
    """
    if scheduler:
        try:
            from spml_core.jobs.cluster import run_on_cluster
        except ImportError as error:
            raise UserError(
                'A scheduler needs Dask. Install it with: pip install "dask[distributed]"'
            ) from error
        yield from run_on_cluster(function, next_piece, shared, context, scheduler, on_status)
        return

    stopped = threading.Event()

    def start(piece: Piece) -> Result:
        due = every(0.25)

        def tick(status: Callable[[], Any]) -> None:
            context.check()
            if stopped.is_set():
                raise Cancelled
            if due():
                on_status(status())

        return function(piece, shared, tick)

    running: set[Future[Result]] = set()
    with ThreadPoolExecutor(streams) as pool:
        try:
            while True:
                while len(running) < streams and (piece := next_piece()) is not None:
                    running.add(pool.submit(start, piece))
                if not running:
                    return
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        finally:
            stopped.set()
