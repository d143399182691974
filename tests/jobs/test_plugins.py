"""Plugins as people write them: each works, or is refused with its line and a remedy."""

from pathlib import Path

import pytest

from spml_core import Lab
from tests import toy
from tests.release.surface import command, refusal

TRAIN = "train toy --seeds 0 --epochs 1 --lr 0.01 --plugin code/mine.py --json"
LOSS, BIAS = f"{TRAIN} --loss mine --bias uniform", f"{TRAIN} --loss an --bias mine"
PLUGIN = """import sys, numpy as np
{top}
def loss(b):
    {inside}
    return {cost}
def bias(pairs):
    {inside}
    return pairs.area
LOSSES, BIASES = {{"mine": loss}}, {{"mine": bias}}
"""


@pytest.fixture(autouse=True)
def folder(workspace, tmp_path, monkeypatch):
    toy.add_toy(workspace, images=100)
    monkeypatch.chdir(tmp_path)
    Path("code").mkdir()


def write(top="", inside="pass", cost="b.cost(named=-b.log_p, unknown=-b.log_not_p)"):
    Path("code/mine.py").write_text(PLUGIN.format(top=top, inside=inside, cost=cost))


def test_printing_stays_out_of_the_json():
    write(top="print('top')", inside="print('inside'); sys.stdout.write('{')")
    (run,) = command(f"{TRAIN} --loss mine --bias mine --foreground")["json"]
    assert (run["loss"], run["bias"]) == ("mine", "mine")
    assert command("show toy --image 1 --plugin code/mine.py --json")["json"]["probabilities"][
        "mine"
    ]


@pytest.mark.parametrize(
    ("parts", "line", "named"),
    [
        ({"top": "sys.exit(0)"}, LOSS, ["line 2", "sys.exit"]),
        ({"inside": "sys.exit(0)"}, LOSS, ["line 4", "sys.exit"]),
        ({"inside": "sys.exit('why')"}, BIAS, ["line 7", "why"]),
        ({"cost": "b.z.detach().numpy()"}, LOSS, ["numpy.ndarray", "torch"]),
        ({"cost": "None"}, LOSS, ["NoneType"]),
        ({"cost": "b.z.mean()"}, LOSS, ["mean"]),
        ({"top": "open('weights.txt')"}, LOSS, ["line 2", "weights.txt", "__file__"]),
        ({"top": "import nowhere"}, LOSS, ["line 2", "nowhere"]),
    ],
)
def test_a_mistake_is_the_plugins(parts, line, named):
    write(**parts)
    said = refusal(f"{line} --foreground")
    assert [word for word in ("mine.py", *named) if word not in said] == []
    assert {job.state for job in Lab().jobs()} <= {"failed"}


def test_a_worker_finds_the_files_that_the_command_found():
    Path("code/helper.py").write_text("from factors import ONE\ndef scale(x): return ONE * x")
    Path("code/factors.py").write_text("ONE = 1")
    Path("code/beside.txt").write_text("1")
    Path("here.txt").write_text("1")
    write(
        top="import helper, pathlib; open(pathlib.Path(__file__).with_name('beside.txt')).close()",
        inside="weight = helper.scale(float(np.loadtxt('here.txt')))",
        cost="b.cost(named=-b.log_p, unknown=-weight * b.log_not_p)",
    )
    mine, an = command(f"{TRAIN} --loss mine,an --bias uniform")["json"]
    assert mine["test_map"] == pytest.approx(an["test_map"], abs=0.01)

    Path("code/factors.py").write_text("ONE = 0.01")  # an edit there is an edit of the plugin
    (edited,) = command(f"{LOSS} --foreground")["json"]
    assert edited["key"] != mine["key"] and edited["test_map"] != mine["test_map"]
    Path("code/factors.py").write_text("\n\nONE = 1 / 0")
    assert "line 3 of factors.py" in refusal(LOSS)
