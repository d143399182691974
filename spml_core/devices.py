"""The device that extracts and trains: which it is, its free memory, and how cores are shared."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from spml_core.errors import UserError


def best_device() -> torch.device:
    """Return the device that SPML_DEVICE names, or else the GPU if there is one."""
    found = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    wanted = os.environ.get("SPML_DEVICE") or found
    try:
        torch.ones(1, device=wanted).add(1).item()
    except (RuntimeError, AssertionError, ImportError) as error:  # each backend has its own
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"The device '{wanted}' cannot be used ({cause}). "
            "Set SPML_DEVICE=cpu to work on the processor."
        ) from error
    return torch.device(wanted)


MOST_STREAMS = 4  # more would only wait for the interpreter's lock
SMALL_TABLE = 2_000_000  # images × classes; past it, each further group costs too much memory


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().available


def share_cores(groups: int, labels: int) -> tuple[int, int]:
    """Return how many groups to train at once, and how many threads each one gets.

    A step is many small operations, so two groups on a core each beat one group on two.
    """
    cores = torch.get_num_threads()
    side_by_side = best_device().type == "cpu" and labels <= SMALL_TABLE
    streams = min(groups, cores, MOST_STREAMS) if side_by_side else 1
    return streams, cores // streams


@contextmanager
def threads_limited_to(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
