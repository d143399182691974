"""A frozen Hugging Face vision model: its own normalisation, then one pooled vector an image."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from logging import ERROR
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel
from transformers.utils import logging

from spml_core.errors import UserError
from spml_core.features.hub import INSTEAD

# Weights that a checkpoint may lack, since features do not depend on them.
_UNUSED = ("pooler.", "mask_token", "num_batches_tracked")


class Pretrained(nn.Module):
    """(n, side, side, 3) uint8 RGB to (n, D) float32."""

    def __init__(self, folder: Path, name: str) -> None:
        super().__init__()
        self.model, self.has_trained_pooler = _load_model(folder, name)
        settings = _read_preprocessing(folder, name)
        self.wants_bgr = bool(settings.get("do_flip_channel_order"))
        self.scale, self.shift = map(nn.Buffer, _normalisation(settings))
        # Lets a vision transformer take another resolution than it was trained at.
        option = "interpolate_pos_encoding"
        accepted = inspect.signature(self.model.forward).parameters
        self.options = {option: True} if option in accepted else {}
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        inputs = pixels.permute(0, 3, 1, 2).float() * self.scale + self.shift
        output = self.model(inputs.flip(1) if self.wants_bgr else inputs, **self.options)
        pooled: Tensor | None = output.get("pooler_output")
        if pooled is not None and self.has_trained_pooler:
            return pooled.flatten(1)
        hidden: Tensor = output["last_hidden_state"]
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        has_class_token = hasattr(getattr(self.model, "embeddings", None), "cls_token")
        return hidden[:, 0] if has_class_token else hidden.mean(1)


def _load_model(folder: Path, name: str) -> tuple[nn.Module, bool]:
    try:
        with quietly():
            model, report = AutoModel.from_pretrained(
                folder,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                dtype=torch.float32,
                output_loading_info=True,
            )
    except Exception as error:  # each architecture and file format fails in its own way
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise UserError(
            f"Cannot load {name} ({cause}). It must be a complete model that transformers "
            f"supports without code of its own. {INSTEAD}"
        ) from error
    model = getattr(model, "vision_model", model)  # CLIP and its kin
    if model.main_input_name != "pixel_values" or model.config.is_encoder_decoder:
        raise UserError(
            f"{name} is a {model.config.model_type} model, not an image backbone. "
            f"Choose one such as a ResNet, ViT, DINOv2 or CLIP. {INSTEAD}"
        )
    missing = sorted(report["missing_keys"])
    if needed := [key for key in missing if not any(part in key for part in _UNUSED)]:
        raise UserError(
            f"{name} lacks weights that its config.json calls for, such as {needed[0]}. "
            "Save or download the model again."
        )
    if hasattr(model.config, "mask_ratio"):  # a masked autoencoder would hide random patches
        model.config.mask_ratio = 0.0
    return model, not any("pooler." in key for key in missing)


def _read_preprocessing(folder: Path, name: str) -> dict[str, Any]:
    for file in ("preprocessor_config.json", "processor_config.json"):
        try:
            settings = json.loads((folder / file).read_bytes())
            settings = dict(settings.get("image_processor", settings))
            _normalisation(settings)
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError):
            continue
        return dict(settings)
    raise UserError(
        f"{name} does not say how its images are normalised. Put the model's "
        "preprocessor_config.json, with image_mean and image_std, in its folder."
    )


def _normalisation(settings: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """The scale and shift that take pixels from 0..255 to what the model was trained on."""

    def channels(values: float | list[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32).expand(3).reshape(3, 1, 1).clone()

    rescale = settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    scale, shift = channels(rescale), channels(-1 if settings.get("rescale_offset") else 0)
    # MobileViT, known by its channel order, takes pixels that are only rescaled.
    if not settings.get("do_normalize", "do_flip_channel_order" not in settings):
        return scale, shift
    mean, deviation = channels(settings["image_mean"]), channels(settings["image_std"])
    if settings.get("include_top"):  # EfficientNet divides by the deviation twice
        deviation = deviation**2
    return scale / deviation, (shift - mean) / deviation


@contextmanager
def quietly() -> Iterator[None]:
    """Transformers would print notes on classifiers and losses, which are never used."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity(ERROR)
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
