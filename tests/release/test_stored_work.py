"""A workspace of the first release opens whole, and its commands and calls answer as they did."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from spml_core import Lab
from tests.release.recorded import RELEASED, assert_as_released, assert_holds
from tests.release.surface import call, command
from tests.support import wait_until

pytestmark = pytest.mark.usefixtures("released")


def jobs():
    return {job["id"]: job for job in command("jobs --json")["json"]}


@pytest.mark.parametrize("line", RELEASED["read"])
def test_a_command_gives_the_same_keys_and_figures(line):
    assert_as_released(line)


@pytest.mark.parametrize("expression", RELEASED["calls"])
def test_a_call_gives_the_same_columns_and_figures(expression):
    assert_holds(call(expression), RELEASED["calls"][expression])


(BUDGET,) = (line for line in RELEASED["trained"] if line.startswith("budget"))


def test_a_budget_keeps_its_plans_and_trains_only_further_ones():
    """The release never tried checked answers, nor full labels alone at the shares asked for."""
    before = {run["key"]: run for run in command("results zipped --json")["json"]}
    found, released = command(BUDGET)["json"], RELEASED["trained"][BUDGET]["json"]
    shares = {(plan["bias"], plan["full_fraction"]) for plan in released["plans"]}
    kept = [
        plan
        for plan in found["plans"]
        if (plan["bias"], plan["full_fraction"]) in shares and not plan["checked_answers"]
    ]
    assert_holds(found | {"plans": kept}, released)
    after = {run["key"]: run for run in command("results zipped --json")["json"]}
    assert list(after.items())[: len(before)] == list(before.items())
    assert len(after) - len(before) == 2 * (len(found["plans"]) - len(kept)) > 0


@pytest.mark.parametrize("line", [line for line in RELEASED["trained"] if line != BUDGET])
def test_training_the_same_again_trains_nothing(line):
    before = jobs().keys()
    assert_holds(command(line), RELEASED["trained"][line])
    assert jobs().keys() == before


@pytest.mark.parametrize("afresh", [False, True])
def test_the_same_files_give_the_same_keys(released, afresh):
    """Added again they keep their runs, and in a new workspace they are the same records."""
    if afresh:
        shutil.rmtree(released)
    for line, result in RELEASED["added"].items():
        assert_holds(command(line), result, line)
    runs = RELEASED["read"]["results zipped --json"]["json"]
    assert len(Lab().runs("zipped")) == (0 if afresh else len(runs))


def test_runs_that_a_renamed_plugin_stored_twice_are_found_under_either_name():
    before = jobs().keys()
    keys = {run["key"] for result in RELEASED["renamed"].values() for run in result["json"]}
    for line, result in RELEASED["renamed"].items():
        for found, run in zip(command(line)["json"], result["json"], strict=True):
            assert found["key"] in keys
            assert_holds(found, {name: run[name] for name in run.keys() - {"key", "bias_note"}})
    assert jobs().keys() == before


def test_a_label_set_called_none_is_still_there():
    """The release stored it, although `--bias none` could not train on it."""
    own = [row["bias"] for row in command("biases twice --json")["json"] if "none" in row["bias"]]
    command(f"labels twice --bias {own[-1]} --split all --out twice.csv")
    command("labels zipped --bias own --split all --out zipped.csv")
    assert Path("twice.csv").read_text() == Path("zipped.csv").read_text()


def test_an_unfinished_run_goes_on_from_its_checkpoint(released):
    (file,) = released.glob("datasets/*/checkpoint-*.npz")
    with np.load(file) as stored:
        arrays = dict(stored)
    arrays["1.val_maps"][0] = 99.5  # which only the checkpoint can tell
    np.savez(file, **arrays)
    ((line, result),) = RELEASED["unfinished"].items()
    (run,) = command(line)["json"]
    assert (run["key"], run["epoch"], run["val_map"]) == (result["json"][0]["key"], 1, 99.5)


def test_stopped_jobs_can_be_retried():
    stopped = {job["kind"]: id for id, job in jobs().items() if job["state"] != "done"}
    for kind in ("train", "sweep"):
        command(f"jobs --retry {stopped[kind]}")
    wait_until(lambda: not {"queued", "running"} & {job["state"] for job in jobs().values()})
    assert [jobs()[stopped[kind]]["error"] for kind in ("train", "sweep")] == [None, None]
    (result,) = RELEASED["unfinished"].values()
    run, expected = command("results pilot --json")["json"][-1], result["json"][0]
    assert (run["key"], run["epoch"]) == (expected["key"], expected["epoch"])
    assert run["test_map"] == pytest.approx(expected["test_map"], abs=0.1)
