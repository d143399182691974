"""Get a model's files from the Hugging Face hub, or from its cache when they are there."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import HfApi, snapshot_download
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError

from spml_core.errors import UserError
from spml_core.features.backbones import check_model_files

TIMEOUT = 10
INSTEAD = "The backbone 'builtin' needs no download."
_FILES = ["config.json", "*processor_config.json", "model*.safetensors", "*.safetensors.index.json"]


def model_folder(hub_id: str) -> Path:
    with suppress(OSError, ValueError):
        return _snapshot(hub_id, offline=True)
    try:
        HfApi().model_info(hub_id, timeout=TIMEOUT)  # the download alone could wait for ever
        return _snapshot(hub_id, offline=False)
    except UserError:
        raise
    except Exception as error:  # the hub's HTTP client, and so its errors, vary with its version
        raise UserError(f"{_explain(hub_id, error)} {INSTEAD}") from error


def _snapshot(hub_id: str, *, offline: bool) -> Path:
    folder = Path(snapshot_download(hub_id, allow_patterns=_FILES, local_files_only=offline))
    check_model_files(folder, hub_id)
    return folder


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
