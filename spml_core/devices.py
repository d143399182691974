"""The device on which features are extracted and models trained."""

import os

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
