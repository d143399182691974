"""Run a pretrained model as fast as the machine allows, with the same features."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Barrier, Lock

import torch
from torch import Tensor, nn

from spml_core.arrays import Array, Floats
from spml_core.errors import UserError
from spml_core.features.extractor import Extractor
from spml_core.features.pretrained import Pretrained, quietly

MOST_THREADS = 8

Forward = Callable[[Tensor], Tensor]


def load_pretrained(folder: Path, name: str, resolution: int) -> Extractor:
    model = Pretrained(folder, name)
    generator = torch.Generator().manual_seed(0)
    noise = torch.randint(256, (2, resolution, resolution, 3), generator=generator).byte()
    try:
        expected = model(noise)
    except (RuntimeError, ValueError, KeyError, TypeError) as error:
        side = getattr(model.model.config, "image_size", None)
        advice = f"Try {side} px." if side and side != resolution else "Choose another backbone."
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(
            f"{name} cannot take images of {resolution} px ({cause}). {advice}"
        ) from error
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        device = "cuda" if torch.cuda.is_available() else "mps"
        return _on_gpu(model, device, resolution, expected.shape[1])
    return _on_cpu(_prepack(model, noise, expected), resolution, expected.shape[1])


def _on_gpu(model: nn.Module, device: str, resolution: int, dimensions: int) -> Extractor:
    """The threads decode side by side, and take turns on the GPU."""
    model.to(device)
    turn = Lock()

    def embed(pixels: Array) -> Floats:
        with turn, torch.inference_mode():
            features: Floats = model(torch.from_numpy(pixels).to(device)).cpu().numpy()
        return features

    batch_size = 16 if resolution <= 512 else 4
    return Extractor(embed, resolution, dimensions, batch_size, ThreadPoolExecutor(4), device)


def _on_cpu(forward: Forward, resolution: int, dimensions: int) -> Extractor:
    """Tiny batches stay in the cache, and cores that have their own never wait for each other."""

    def embed(pixels: Array) -> Floats:
        with torch.inference_mode():
            return forward(torch.from_numpy(pixels)).numpy().copy()

    batch_size = 4 if resolution <= 256 else 1
    return Extractor(embed, resolution, dimensions, batch_size, _share_cores())


def _share_cores() -> ThreadPoolExecutor:
    cores = torch.get_num_threads()
    count = min(cores, MOST_THREADS)
    pool, all_started = ThreadPoolExecutor(count), Barrier(count)

    def take_share(index: int) -> None:
        torch.get_num_threads()  # a thread's first use of torch would undo the next line
        torch.set_num_threads((cores + index) // count)
        all_started.wait()

    list(pool.map(take_share, range(count)))
    torch.set_num_threads(cores)  # the latest value is also the default of threads to come
    return pool


def _prepack(model: nn.Module, example: Tensor, expected: Tensor) -> Forward:
    """Fold batch norm into the convolutions and keep their weights in oneDNN's layout.

    TorchScript is deprecated and cannot trace every model, so its result is checked on
    another batch size, and the plain model is used if it fails.
    """
    if any(isinstance(module, nn.BatchNorm2d) for module in model.modules()):
        with suppress(Exception), warnings.catch_warnings(action="ignore"), quietly():
            traced = torch.jit.trace(model, example[:1], check_trace=False)  # type: ignore[no-untyped-call]
            packed: Forward = torch.jit.optimize_for_inference(traced)
            tolerance = 1e-4 * float(expected.abs().max())
            torch.testing.assert_close(packed(example), expected, rtol=0, atol=tolerance)
            return packed
    return model
