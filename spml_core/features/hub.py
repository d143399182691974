"""Get a model's files from the Hugging Face hub, or from its cache when they are there."""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, snapshot_download
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError
from huggingface_hub.utils import tqdm  # type: ignore[attr-defined]

from spml_core.errors import UserError
from spml_core.features.backbones import check_model_files

TIMEOUT = 10
INSTEAD = "The backbone 'builtin' needs no download."
_FILES = ["config.json", "*processor_config.json", "model*.safetensors", "*.safetensors.index.json"]
_TOKENIZER = ["tokenizer.json", "tokenizer_config.json"]

Progress = Callable[[int, int], None]  # bytes so far, and in all


def model_folder(
    hub_id: str, *, tokenizer: bool = False, progress: Progress = lambda done, total: None
) -> Path:
    """Downloads whatever is missing, so an interrupted download goes on."""
    extra = _TOKENIZER if tokenizer else []
    with suppress(OSError, ValueError):
        folder = Path(
            snapshot_download(hub_id, allow_patterns=_FILES + extra, local_files_only=True)
        )
        if _is_whole(folder, extra):
            return folder
    try:
        HfApi().model_info(hub_id, timeout=TIMEOUT)  # the download alone could wait for ever
        folder = Path(
            snapshot_download(hub_id, allow_patterns=_FILES + extra, tqdm_class=_bar(progress))
        )
    except Exception as error:  # the hub's HTTP client, and so its errors, vary with its version
        raise UserError(f"{_explain(hub_id, error)} {INSTEAD}") from error
    check_model_files(folder, hub_id)
    return folder


def _is_whole(folder: Path, extra: list[str]) -> bool:
    index, weights = folder / "model.safetensors.index.json", ["model.safetensors"]
    if index.exists():
        weights = json.loads(index.read_bytes())["weight_map"].values()
    needed = ["config.json", "*processor_config.json", *set(weights), *extra]
    return all(any(file.is_file() for file in folder.glob(pattern)) for pattern in needed)


def _bar(progress: Progress) -> type[tqdm]:
    """The hub reports to progress bars: one for files, and one or two for bytes."""
    bars: list[tqdm] = []

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})  # type: ignore[no-untyped-call]
            bars.extend([self] if options.get("unit") == "B" else [])

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if total := max((bar.total or 0 for bar in bars), default=0):
                progress(int(max(bar.n for bar in bars)), int(total))

    return Bar


def _explain(hub_id: str, error: Exception) -> str:
    if isinstance(error, GatedRepoError):
        return f"{hub_id} is gated: accept its terms on the Hugging Face hub and set HF_TOKEN."
    refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404)
    if refused or isinstance(error, HFValidationError):
        return (
            f"The Hugging Face hub has no public model {hub_id!r}, and there is no such folder. "
            "Check the name, or set HF_TOKEN for a private model."
        )
    if isinstance(error, OSError) and error.strerror:
        return f"Cannot store {hub_id} ({error.strerror}). Set HF_HOME to a folder with room."
    return (
        f"Cannot reach the Hugging Face hub to download {hub_id}. "
        "Check the connection, or give a local folder that holds the model."
    )
