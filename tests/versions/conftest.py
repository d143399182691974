from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from spml_core import Lab
from spml_core.workspace.workspace import Workspace

COLOURS = {"car": (200, 30, 30), "cat": (30, 200, 30), "truck": (30, 30, 200)}


class Team:
    """A team's class folders, and what the lab holds of them, by file name."""

    def __init__(self):
        self.lab, self.drawn = Lab(), 0
        for number in range(60):
            self.draw(f"photos/{list(COLOURS)[number % 3]}/{number}.png")
        self.lab.add("team", "photos")

    def draw(self, path):
        """A picture unlike any other, tinted by its folder's name."""
        self.drawn += 1
        noise = np.random.default_rng(self.drawn).integers(0, 256, (8, 8, 3))
        tint = np.array(COLOURS.get(Path(path).parent.name, (120, 120, 120)))
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(((noise + tint) // 2).astype(np.uint8)).resize((32, 32)).save(path)

    @property
    def store(self):
        return Workspace().stores()["team"]

    def splits(self):
        dataset = self.store.dataset
        return {
            Path(n).name: s for n, s in zip(dataset.file_names, dataset.split_names, strict=True)
        }

    def answers(self, name="team"):
        lines = self.lab.answers(name)[["file_name", "class", "present"]].to_numpy()
        return {(Path(file).name, name): said == "yes" for file, name, said in lines}


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Team()
