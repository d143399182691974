import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
import transformers as hf
from huggingface_hub import constants
from PIL import Image

from spml_core.datasets.photos import read_photo
from spml_core.errors import UserError
from spml_core.features import running
from spml_core.features.backbones import BACKBONES, find_backbone
from spml_core.features.extract import extract, load_extractor
from spml_core.features.hub import model_folder
from spml_core.features.pretrained import Pretrained
from tests.support import free_port, need

MEAN, DEVIATION = [0.1, 0.5, 0.7], [0.2, 0.3, 0.9]
TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
TINY |= {"num_attention_heads": 2}
VISION = TINY | {"image_size": 32, "patch_size": 16}
OTHER_SIZE = {"interpolate_pos_encoding": True}


def resnet():
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    model = hf.ResNetForImageClassification(config)
    model(torch.randn(4, 3, 32, 32) + 1)  # so that batch norm has statistics to fold
    return model


# How to build each kind of checkpoint, and how transformers itself gives its image vector.
ARCHITECTURES = {
    "resnet": (resnet, lambda model, x: model.resnet(x).pooler_output.flatten(1)),
    "dinov2": (
        lambda: hf.Dinov2Model(hf.Dinov2Config(**VISION)),
        lambda model, x: model(x).pooler_output,
    ),
    "vit classifier": (
        lambda: hf.ViTForImageClassification(hf.ViTConfig(**VISION)),
        lambda model, x: model.vit(x, **OTHER_SIZE).last_hidden_state[:, 0],
    ),
    "vit with pooler": (
        lambda: hf.ViTModel(hf.ViTConfig(**VISION)),
        lambda model, x: model(x, **OTHER_SIZE).pooler_output,
    ),
    "clip": (
        lambda: hf.CLIPModel(hf.CLIPConfig(vision_config=VISION, text_config=TINY)),
        lambda model, x: model.vision_model(x, **OTHER_SIZE).pooler_output,
    ),
    "clip vision tower": (
        lambda: hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**VISION)),
        lambda model, x: model.vision_model(x, **OTHER_SIZE).pooler_output,
    ),
}


@pytest.fixture
def save(tmp_path):
    def save(model):
        model.eval().save_pretrained(tmp_path)
        settings = {"image_mean": MEAN, "image_std": DEVIATION}
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
        return find_backbone(str(tmp_path))

    torch.manual_seed(0)
    return save


@pytest.fixture
def pixels():
    return np.random.default_rng(0).integers(256, size=(3, 64, 64, 3), dtype=np.uint8)


def features_of(backbone, pixels):
    photos = [partial(Image.fromarray, image) for image in pixels]
    return extract(load_extractor(backbone, pixels.shape[1]), photos)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_features_are_the_models_own_at_another_resolution(name, save, pixels):
    build, embed = ARCHITECTURES[name]
    backbone = save(model := build())
    inputs = torch.tensor((pixels / 255 - MEAN) / DEVIATION).float().permute(0, 3, 1, 2)
    expected = embed(model, inputs).detach().numpy()
    np.testing.assert_allclose(features_of(backbone, pixels), expected, atol=2e-3)


def test_convolutions_are_prepacked_and_work_without_it(save, pixels, monkeypatch):
    backbone = save(resnet())
    model, example = Pretrained(backbone.folder, "tiny"), torch.from_numpy(pixels)
    assert running._prepack(model, example, model(example)) is not model
    assert running._prepack(model, example, model(example) + 1) is model
    monkeypatch.delattr(torch.jit, "trace")
    np.testing.assert_allclose(features_of(backbone, pixels), model(example), atol=2e-3)


def test_loading_leaves_torchs_threads_as_they_were(save, pixels):
    before = torch.get_num_threads()
    features_of(save(resnet()), pixels)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == before


def test_a_model_loads_once_until_its_files_change(save):
    backbone = save(resnet())
    first = load_extractor(backbone, 32)
    assert load_extractor(backbone, 32) is first
    assert load_extractor(save(resnet()), 32) is not first


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.safetensors", lambda old: old[:-9], "Cannot load"),
        ("config.json", lambda old: old[:-9], "Cannot load"),
        ("config.json", lambda old: old.replace(b'layers": 1', b'layers": 2'), "lacks weights"),
        ("preprocessor_config.json", lambda old: b"{}", "normalised"),
        ("preprocessor_config.json", lambda old: b"[", "normalised"),
    ],
)
def test_damaged_models(save, file, change, message):
    backbone = save(ARCHITECTURES["dinov2"][0]())
    path = backbone.folder / file
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(UserError, match=message):
        load_extractor(backbone)


def test_a_models_own_code_is_never_run(save):
    backbone = save(resnet())
    (backbone.folder / "own.py").write_text(f"open({str(backbone.folder / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.A", "AutoModel": "own.B"}}
    (backbone.folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="code of its own"):
        load_extractor(backbone)
    assert not (backbone.folder / "ran").exists()


def test_a_text_model_is_refused(save):
    with pytest.raises(UserError, match="bert model, not an image backbone"):
        load_extractor(save(hf.BertModel(hf.BertConfig(vocab_size=9, **TINY))))


def test_a_resolution_that_the_model_cannot_take(save):
    model = hf.ViTModel(hf.ViTConfig(**TINY, image_size=96, patch_size=48))
    with pytest.raises(UserError, match=r"cannot take images of 32 px.*Try 96 px"):
        load_extractor(save(model), 32)


@pytest.mark.parametrize("name", ["resnet50", "dinov2-small"])
def test_presets_reproduce_the_samples_features_offline(name, real_data, monkeypatch):
    try:
        model_folder(BACKBONES[name].source)
    except UserError as error:
        need(False, f"a model download ({error})")
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{free_port()}")
    sample = real_data / "coco-sample"
    images = json.loads((sample / "annotations/instances_val.json").read_text())["images"][:5]

    def photo(entry):
        size = entry["width"], entry["height"]
        return read_photo(sample / "images" / entry["file_name"], size, "").image

    features = extract(load_extractor(BACKBONES[name], 224), [partial(photo, i) for i in images])
    expected = np.load(sample / f"features/{name}_224_val.npy")[:5].astype(np.float32)
    errors = np.linalg.norm(features - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 2e-3  # the sample is stored as float16
