"""Class names as vectors, from the text side of a backbone that has one."""

from collections.abc import Iterator, Sequence

import torch
from torch.nn.functional import normalize
from transformers import PreTrainedTokenizerFast

from spml_core.arrays import Floats
from spml_core.devices import best_device
from spml_core.errors import UserError
from spml_core.features.backbones import Backbone
from spml_core.features.pretrained import load_whole, quietly
from spml_core.features.running import fast_precision
from spml_core.features.weights import model_folder

TEMPLATES = ("a photo of a {}.", "{}", "there is a {} in the scene.")


def embed_phrases(backbone: Backbone, phrases: Sequence[str]) -> Iterator[Floats]:
    """For each phrase a vector (D,), whose product with a unit image vector is their logit."""
    folder = model_folder(backbone, tokenizer=True)
    model, _ = load_whole(folder, backbone.name)
    if model.config.model_type != "siglip" or not (folder / "tokenizer.json").is_file():
        raise UserError(
            f"{backbone.name} cannot read class names. That takes a whole SigLIP model with its "
            "tokenizer.json, such as the preset 'siglip-base'."
        )
    with quietly():  # SigLIP's own tokenizer class would need sentencepiece for the same ids
        tokenizer = PreTrainedTokenizerFast.from_pretrained(folder, local_files_only=True)
    device, scale = best_device(), model.logit_scale.exp().item()
    reader = model.text_model.to(device, fast_precision(device))
    # It was trained on lower case, padded to the full length, and reads the last position.
    length = model.config.text_config.max_position_embeddings
    for phrase in phrases:
        texts = [template.format(phrase.replace("_", " ").lower()) for template in TEMPLATES]
        ids = tokenizer(texts, padding="max_length", truncation=True, max_length=length).input_ids
        with torch.inference_mode():
            vectors = reader(torch.tensor(ids, device=device)).pooler_output.float()
        yield (scale * normalize(normalize(vectors).mean(0), dim=0)).cpu().numpy()
