"""What an hour of answers buys, from one label per photograph. The true labels are the annotator.

Each set's training photographs are sorted into class folders by a biased label set. Its test
photographs are never added: they are only tagged.

    python -m benchmarks.loop [PART,..] [SET,..] [--seeds N] [--home FOLDER] [--own]

PART is `hour`, `alternatives` or `intervals`. With --home, the workspace and its features are kept
for the next run. --own scores the team's own photographs instead of the test photographs, each by
the fold that did not train on it, so that a recipe can be chosen without looking at the test.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score, precision_score, recall_score

from benchmarks.common import DATA, require
from spml_core import Lab
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.pipeline.labels.label_sets import label_set
from spml_core.tagging import answers, probabilities, quality, stream
from spml_core.tagging.current_model import find_model
from spml_core.workspace.answers import Answer, standing_answers
from spml_core.workspace.label_sets import named_classes
from spml_core.workspace.workspace import Workspace

ANSWERS, ROUNDS, DRAWS, WRONG, LISTED = 1800, 3, 100, 0.05, 200
SETS = {  # the folder, its training and test annotations, the bias, and the frequencies it needs
    "clothing": ("specialist/clothing", "train.json", "test.json", "size", None),
    "aerial": ("specialist/aerial", "train.csv", "test.csv", "semantic", "frequencies.csv"),
    "coco": (
        *("coco-sample", "annotations/instances_train.json", "annotations/instances_val.json"),
        *("size", None),
    ),
}


@dataclass
class Team:
    """Class folders in a workspace, and the truth about them."""

    lab: Lab
    workspace: Workspace
    name: str
    truth: np.ndarray  # of the team's photographs, in its rows and columns
    test_files: list[str]
    test_truth: np.ndarray
    own: bool

    @property
    def model(self):
        return find_model(self.workspace.stores()[self.name])

    def answer(self, rows, labels, wrong: float = 0, seed: int = 0) -> None:
        slips = np.random.default_rng([seed, *rows[:9]]).random(len(rows)) < wrong
        lines = zip(
            rows.tolist(), labels.tolist(), (self.truth[rows, labels] ^ slips).tolist(), strict=True
        )
        answers.record(self.model.store, [Answer(*line) for line in lines], simulated=True)

    def tagged(self, own: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The truth, the scores and the tags."""
        if own:
            held = probabilities.unseen(self.model)
            return self.truth[held.rows], held.scores, held.calibration.predicted(held.scores)
        found = self.lab.predict(self.name, self.test_files)
        return self.test_truth, found.scores, found.predicted

    def scores(self) -> dict[str, float]:
        truth, scores, tags = self.tagged(self.own)
        held, estimate = truth.any(axis=0), quality.quality(self.model).f1
        listed = self.lab.review(self.name, LISTED)
        return {
            "mAP": 100 * average_precision_score(truth[:, held], scores[:, held]),
            "micro-F1": f1_score(truth, tags, average="micro"),
            "macro-F1": f1_score(truth[:, held], tags[:, held], average="macro"),
            "estimate": estimate.value if estimate else np.nan,
            "review: mean score": listed.table["score"].mean(),
            "review: really present": self.truth[listed.rows, listed.labels].mean(),
        }

    def leave(self) -> None:
        self.workspace.erase(self.workspace.stores()[self.name])


def new_team(home: str, scratch: str, name: str, seed: int, own: bool, misfiled: float = 0) -> Team:
    lab, workspace, (place, train, test, bias, weights) = Lab(home), Workspace(home), SETS[name]
    require(folder := DATA / place)
    if name not in workspace.stores():
        sides = {"images": folder / "images", "frequencies": weights and folder / weights}
        lab.add(name, folder / train, test=folder / test, **sides)
    source = workspace.stores()[name]
    full, random = source.dataset, np.random.default_rng(seed)
    named = named_classes(source, label_set(source, bias, seed, BiasOptions()))
    sorted_ = Path(tempfile.mkdtemp(dir=scratch))
    for class_name in full.classes:
        (sorted_ / class_name).mkdir()
    for row in np.concatenate([full.splits.train, full.splits.val]):
        if (label := named[row]) >= 0:
            if random.random() < misfiled:
                label = random.choice(np.flatnonzero(full.labels.absent[row]))
            (sorted_ / full.classes[label] / f"{row}.jpg").symlink_to(full.photos[row])
    if (team := f"{name} folders") in workspace.stores():  # left by a run that was stopped
        workspace.erase(workspace.stores()[team])
    lab.add(team, sorted_)
    lab.retrain(team)
    dataset = workspace.stores()[team].dataset
    rows = [int(Path(each).stem) for each in dataset.file_names]
    truth = full.labels.present[:, [full.classes.index(each) for each in dataset.classes]]
    files = [full.photos[row] for row in full.splits.test]
    return Team(lab, workspace, team, truth[rows], files, truth[full.splits.test], own)


def an_hour(team: Team, wrong: float = 0):
    for _ in range(ROUNDS):
        asked = team.lab.ask(team.name, ANSWERS // ROUNDS)
        team.answer(asked.rows, asked.labels, wrong)
        team.lab.retrain(team.name)
        yield


def hour(make):
    yield "0 answers", (team := make()).scores()
    for done, _ in enumerate(an_hour(team), 1):
        yield f"{done * ANSWERS // ROUNDS} answers", team.scores()
    team.leave()


def alternatives(make):
    team = make()
    rows = team.lab.pilot(team.name, ANSWERS // team.truth.shape[1]).rows
    cells = np.broadcast_arrays(rows[:, None], np.arange(team.truth.shape[1]))
    team.answer(*(each.ravel() for each in cells))
    team.lab.retrain(team.name)
    yield "fully labelled photographs", team.scores()
    team.leave()

    list(an_hour(team := make(), WRONG))
    yield "5% of the answers wrong", team.scores()
    team.leave()

    list(an_hour(team := make(misfiled=WRONG)))
    held = probabilities.unseen(team.model)
    wrong = held.given.present & ~team.truth[held.rows]
    yield "5% of the folders wrong", team.scores() | {"found": held.told.absent[wrong].mean()}
    team.leave()


def intervals(make):
    """The first model asks every round, since retraining in each draw would take hours."""
    team = make()
    store = team.model.store
    for draw in range(DRAWS):
        store.database.write(
            "DELETE FROM records WHERE dataset = ? AND kind IN ('answers', 'questions')", store.id
        )
        standing_answers.cache_clear()
        quality._answered_then.cache_clear()
        for round_ in range(ROUNDS):
            asked = stream.ask(team.model, ANSWERS // ROUNDS, seed=draw * ROUNDS + round_)
            team.answer(asked.rows, asked.labels)
            if round_ in (0, ROUNDS - 1):
                yield f"{(round_ + 1) * ANSWERS // ROUNDS} answers", coverage(team)
    team.leave()


def coverage(team: Team) -> dict[str, float]:
    """The truth here is how the folds tag the team's own photographs."""
    found, (truth, _, tags), row = quality.quality(team.model), team.tagged(own=True), {}
    for name, score in (("f1", f1_score), ("precision", precision_score), ("recall", recall_score)):
        true, estimate = score(truth.ravel(), tags.ravel()), getattr(found, name)
        row[f"{name} covered"] = estimate.low <= true <= estimate.high
        if name == "f1":
            row |= {"f1 bias": estimate.value - true, "f1 width": estimate.high - estimate.low}
            continue
        pairs = zip(
            found.classes[name], score(truth, tags, average=None, zero_division=0), strict=True
        )
        shown = [each.low <= true <= each.high for each, true in pairs if each]
        row |= {f"{name}: classes shown": len(shown), f"{name}: classes covered": sum(shown)}
    if not team.own:
        truth, _, tags = team.tagged(own=False)
        row["f1 bias on test"] = found.f1.value - f1_score(truth.ravel(), tags.ravel())
    return row


def main() -> None:
    parts = {part.__name__: part for part in (hour, alternatives, intervals)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="?", default=",".join(parts))
    parser.add_argument("sets", nargs="?", default=",".join(SETS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--home")
    parser.add_argument("--own", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = given.home or f"{scratch}/home"
        for name in given.sets.split(","):
            for part in given.parts.split(","):
                rows = []
                for seed in range(1 if part == "intervals" else given.seeds):

                    def make(name=name, seed=seed, **how):
                        return new_team(home, scratch, name, seed, given.own, **how)

                    rows += [{"seed": seed, "step": step} | row for step, row in parts[part](make)]
                table = pd.DataFrame(rows)
                print(f"\n{name}: {part}, means over the seeds")
                means = table.drop(columns="seed").groupby("step", sort=False).mean()
                print(means.round(3).T.to_string())
                if part == "hour":
                    worst = table.groupby("seed")["mAP"].diff().min()
                    print(f"The worst change in mAP from one round to the next: {worst:+.2f}")


if __name__ == "__main__":
    main()
