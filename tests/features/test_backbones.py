import os
import re

import pytest

from spml_core.errors import UserError
from spml_core.features import backbones
from spml_core.features.backbones import (
    BACKBONES,
    backbone_identity,
    choose_resolution,
    find_backbone,
)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_text("weights")
    return folder


def test_presets_hub_ids_and_folders_are_found_again_by_name(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    found = [find_backbone(name) for name in (*BACKBONES, "org/model", "model")]
    assert [backbone.name for backbone in found] == [*BACKBONES, "org/model", str(folder)]
    assert [find_backbone(backbone.name) for backbone in found] == found
    assert len(set(map(backbone_identity, found))) == len(found)
    assert find_backbone("microsoft/resnet-50") is BACKBONES["resnet50"]


@pytest.mark.parametrize("name", ["resnet", "", "/no/such", "./a", "a/b/c", "~nobody9", "a" * 999])
def test_unknown_names(name):
    with pytest.raises(UserError, match=f"{re.escape(repr(name))}.*resnet50.*org/model.*folder"):
        find_backbone(name)


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_folder_needs_a_config_and_safetensors(folder, file):
    (folder / file).rename(folder / "pytorch_model.bin")
    with pytest.raises(UserError, match=f"no .*{file.partition('.')[2]}"):
        find_backbone(str(folder))


def test_identity_follows_content_and_code(folder, monkeypatch):
    backbone = find_backbone(str(folder))
    first = backbone_identity(backbone)
    os.utime(folder / "model.safetensors", (0, 0))
    assert backbone_identity(backbone) == first
    (folder / "model.safetensors").write_text("WEIGHTS")
    assert backbone_identity(backbone) != first

    everything = [backbone, *BACKBONES.values()]
    before = set(map(backbone_identity, everything))
    monkeypatch.setattr(backbones, "PRETRAINED_VERSION", -1)
    monkeypatch.setattr(backbones, "BUILTIN_VERSION", -1)
    assert before.isdisjoint(map(backbone_identity, everything))


def test_resolutions():
    assert [choose_resolution(BACKBONES["resnet50"], side) for side in (None, 448)] == [224, 448]
    for side in (0, 31, 1025):
        with pytest.raises(UserError, match="from 32 to 1024"):
            choose_resolution(BACKBONES["resnet50"], side)


def test_released_presets_keep_their_identity():
    names = ("builtin", "dinov2-small", "resnet50")
    assert [backbone_identity(BACKBONES[name]) for name in names] == [
        "6a1ee0ef95f4a035c486",
        "bbe0a3686385dbccaf07",
        "2ba6ade1234e8f878bf7",
    ]
