"""The manual's examples run as written, and its links lead somewhere."""

import inspect
import re
import shlex

import numpy as np
import pytest
from typer.main import get_command

from spml_core import Lab, UserError
from spml_core.cli.main import MODULES, application
from tests import toy
from tests.release.surface import command
from tests.support import ROOT, code_blocks, spml

MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def small_demo(workspace, tmp_path, monkeypatch):
    """A smaller demo stands in, so that the examples take seconds."""
    monkeypatch.chdir(tmp_path)
    return toy.add_toy(workspace, "demo")


def test_the_python_example(small_demo):
    scope = {}
    exec(code_blocks("command-line-and-api", "python")[0], scope)
    lab, runs = scope["lab"], scope["runs"]
    assert len(runs) == len(lab.runs("demo")) == 8
    expected = runs.query("loss == 'role' and bias == 'size'")["test_map"].mean()
    assert lab.table("demo").loc["role", "size"] == pytest.approx(expected)


def test_the_api_adds_a_dataset_and_its_features(tmp_path):
    lab = Lab(tmp_path / "elsewhere")
    report = lab.add("pets", str(ROOT / "tests/fixtures/user-files/zero-area/annotations.json"))
    assert lab.datasets() == ["demo", "pets"] and "2 " in " ".join(report)
    np.save(tmp_path / "mine.npy", np.eye(4))
    assert lab.import_features("pets", tmp_path / "mine.npy", row_order="file") == "mine"
    with pytest.raises(UserError, match="too small to split"):
        lab.train("pets")


def test_the_short_study(small_demo, tmp_path):
    for line in code_blocks("command-line-and-api", "sh")[0].splitlines():
        spml(*shlex.split(line)[1:])
    written = {path.name for path in tmp_path.iterdir() if path.is_file() and path.stat().st_size}
    assert written == {"size.csv", "scores.csv", "scores.labels.csv", "weights.npz", "report.html"}


def test_the_examples_on_label_sets(small_demo, tmp_path):
    for line in "".join(code_blocks("biases", "sh")).splitlines():
        command(" ".join(shlex.split(line, comments=True)[1:]))
    (run,) = Lab().runs("demo").itertuples()
    same = Lab().train("demo", losses="an", biases="size", seeds=0).iloc[0]
    assert (run.bias, run.test_map) == ("own", pytest.approx(same.test_map))


def test_every_command_and_flag_that_is_named_exists():
    """Also where an example cannot run, for it needs COCO, a cluster or the reader's own files."""
    commands = get_command(application(*MODULES)).commands
    text = "".join(page.read_text() for page in MANUAL).replace("\\\n", " ")
    lines = re.findall(r"(?:^|`)spml ([a-z][a-z-]*)([^`#\n]*)", text, re.MULTILINE)
    assert {name for name, _ in lines} == set(commands)
    for name, rest in lines:
        below = getattr(commands[name], "commands", {})
        named = below.get(rest.strip().partition(" ")[0], commands[name])
        flags = {flag for each in named.params for flag in each.opts + each.secondary_opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= flags | {"--help"}, name + rest


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", [name for name in dir(Lab) if not name.startswith("_")])
def test_each_call_is_in_the_manual_and_documents_its_parameters(name):
    assert re.search(rf"`{name}[(`]", "".join(page.read_text() for page in MANUAL))
    call = getattr(Lab, name)
    text, example = re.split(r"^Examples?\b", inspect.getdoc(call), flags=re.MULTILINE)
    parameters = inspect.signature(call).parameters.values()
    named = {each.name for each in parameters if each.kind is not each.VAR_KEYWORD} - {"self"}
    assert named <= set(re.findall(r"\w+", text.partition("\n")[2])) and f"{name}(" in example
