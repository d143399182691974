"""Regions, clusters and the vectors of class names."""

from functools import partial

import numpy as np
import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from spml_core.errors import UserError
from spml_core.features.backbones import BACKBONES, reads_names
from spml_core.features.extract import extract, extract_regions, load_extractor
from spml_core.features.pretrained import cluster
from spml_core.features.running import embed_phrases
from tests.features.checkpoints import (
    ARCHITECTURES,
    OTHER_SIZE,
    VISION,
    normalised,
    resnet,
    siglip,
)

FINE = VISION | {"patch_size": 8}  # 64 patches at 64 px


def clip_tokens(model, x):
    tower = getattr(model, "vision_model", model)
    return tower.post_layernorm(tower(x, **OTHER_SIZE).last_hidden_state[:, 1:])


def mae_tokens(model, x):
    in_order = torch.arange(64.0).expand(len(x), -1)
    return model(x, noise=in_order).last_hidden_state[:, 1:]


# How to build each kind, and its patch tokens (n, T, D) row by row.
TOKENS = {
    "resnet": (resnet, lambda model, x: model.resnet(x).last_hidden_state.flatten(2).mT),
    "convnext": (
        lambda: hf.ConvNextModel(
            hf.ConvNextConfig(num_stages=2, hidden_sizes=[8, 8], depths=[1, 1])
        ),
        lambda model, x: model.layernorm(model(x).last_hidden_state.flatten(2).mT),
    ),
    "registers": (
        lambda: hf.Dinov2WithRegistersModel(
            hf.Dinov2WithRegistersConfig(**FINE, num_register_tokens=20)
        ),
        lambda model, x: model(x).last_hidden_state[:, 21:],
    ),
    "swin": (
        lambda: hf.SwinModel(
            hf.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=4)
        ),
        lambda model, x: model(x).last_hidden_state,
    ),
    "clip": (lambda: hf.CLIPVisionModel(hf.CLIPVisionConfig(**FINE)), clip_tokens),
    "mae": (
        lambda: hf.ViTMAEModel(hf.ViTMAEConfig(**FINE | {"image_size": 64}, mask_ratio=0.0)),
        mae_tokens,
    ),
}


def plain_clusters(tokens):
    """The recipe, one token at a time."""
    unit = tokens / np.linalg.norm(tokens, axis=1, keepdims=True)
    starts = [np.argmax(unit @ unit.mean(axis=0))]
    while len(starts) < min(32, len(unit)):
        starts.append(np.argmin([max(token @ unit[start] for start in starts) for token in unit]))
    first = np.argmax(unit @ unit[starts].T, axis=1)
    centres = np.array([unit[first == k].mean(axis=0) for k in range(len(starts))])
    return np.argmax(unit @ centres.T / np.linalg.norm(centres, axis=1), axis=1)


def photos(pixels):
    return [partial(Image.fromarray, image) for image in pixels]


@pytest.mark.parametrize("count", [1, 9, 80])
def test_clusters_follow_the_recipe(count):
    tokens = np.random.default_rng(count).normal(size=(2, count, 6))
    assert cluster(torch.tensor(tokens))[0].tolist() == [plain_clusters(t).tolist() for t in tokens]


@given(st.integers(1, 50), st.integers(1, 5), st.integers(0, 99))
def test_no_region_is_empty_however_alike_the_tokens(count, distinct, seed):
    random = np.random.default_rng(seed)
    tokens = random.integers(-1, 2, size=(distinct, 3))[random.integers(distinct, size=count)]
    clusters, members = cluster(torch.tensor(tokens[None]))
    assert members.any(-1).all()
    assert members[0, clusters[0], torch.arange(count)].all()


@pytest.mark.parametrize("name", TOKENS)
def test_a_region_is_the_mean_of_its_patches(name, save, pixels):
    build, tokens_of = TOKENS[name]
    extractor = load_extractor(save(model := build()), 64)
    seen = extract_regions(extractor, photos(pixels))
    np.testing.assert_allclose(seen.pooled, extract(extractor, photos(pixels)), atol=1e-4)
    assert (seen.regions.shape[:2], seen.clusters.shape) == ((3, 32), (3, 8, 8))
    all_tokens = tokens_of(model, normalised(pixels)).detach().numpy()
    for tokens, regions, clusters in zip(all_tokens, *seen[1:], strict=True):
        for region in np.unique(clusters):
            expected = tokens[clusters.ravel() == region].mean(axis=0)
            np.testing.assert_allclose(regions[region], expected, atol=5e-3, rtol=2e-3)


def test_a_siglip_region_is_its_heads_output_on_those_patches_alone(save):
    pixels = np.random.default_rng(0).integers(256, size=(2, 128, 128, 3), dtype=np.uint8)
    backbone = save(model := siglip())
    seen = extract_regions(load_extractor(backbone, 128), photos(pixels))
    tokens = model.vision_model(normalised(pixels), **OTHER_SIZE).last_hidden_state
    for image, region in np.ndindex(2, 32):
        inside = tokens[image, seen.clusters[image].ravel() == region]
        expected = model.vision_model.head(inside[None])[0].detach()
        np.testing.assert_allclose(seen.regions[image, region], expected, atol=5e-3, rtol=2e-3)


def test_a_builtin_region_sees_its_own_tile_alone():
    plain = np.full((128, 128, 3), 200, np.uint8)
    marked = plain.copy()
    marked[4:12, -12:-4] = (255, 0, 0)
    extractor = load_extractor(BACKBONES["builtin"])
    seen = extract_regions(extractor, photos([plain, marked]))
    changed = (seen.regions[0] != seen.regions[1]).any(axis=1)
    assert np.flatnonzero(changed).tolist() == [seen.clusters[1, 0, -1]]
    np.testing.assert_array_equal(seen.pooled, extract(extractor, photos([plain, marked])))


def test_a_phrase_is_the_mean_of_three_prompts_times_the_logit_scale(save):
    words = ["a", "photo", "of", ".", "there", "is", "in", "the", "scene", "hot", "dog"]
    backbone = save(model := siglip(), words=words)
    prompts = [[2, 3, 4, 2, 11, 12, 5], [11, 12], [6, 7, 2, 11, 12, 8, 9, 10, 5]]
    ids = torch.tensor([prompt + [0] * (12 - len(prompt)) for prompt in prompts])
    output = model(input_ids=ids, pixel_values=torch.zeros(1, 3, 32, 32))
    mean = output.text_embeds.mean(0).detach()
    plain, typed, long = embed_phrases(backbone, ["hot dog", "Hot_Dog", "dog {} " * 99])
    assert reads_names(backbone.name)
    np.testing.assert_allclose([plain, typed], [np.e**2 * mean / mean.norm()] * 2, atol=1e-4)
    assert np.isfinite(long).all()


def test_other_backbones_read_no_names(save):
    backbone = save(ARCHITECTURES["clip"][0](), words=["dog"])
    assert not reads_names(backbone.name)
    with pytest.raises(UserError, match="siglip-base"):
        list(embed_phrases(backbone, ["dog"]))
