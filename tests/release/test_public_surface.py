"""What the manual of a release shows keeps working, and `Lab` has no calls beyond the manual's."""

from pathlib import Path
from urllib.parse import parse_qsl

import pytest
import streamlit as st
from streamlit.runtime.state import QueryParamsProxy

from spml_core import Lab, UserError
from spml_core.pipeline.runs.settings import TrainingSettings
from tests.release.recorded import RELEASED
from tests.release.surface import command, commands, signatures
from tests.support import open_page

ADDRESSES = [
    "overview?protocol=paper",
    "datasets?section=Your datasets",
    "datasets?section=Add your own&by=upload",
    "datasets?section=Get COCO",
    "datasets?section=Features&backbone=resnet50&resolution=320&by=upload",
    "images?image=6&class=dog&split=train&count=4&order=file&big_gallery=True&biases=custom,semantic"
    "&size_exponent=2.0&distance_exponent=0.5&frequencies=captions",
    "label_sets?biases=size,own&seeds=0,4&few=7",
    "train?losses=an-ls,role&biases=size,full&seeds=1&protocol=paper&features=imported&lr=0.01"
    "&batch_size=8&epochs=4&full_fraction=0.1&validation=single&k=2&an-ls.smoothing=0.2",
    "results?section=Table&study=imported, fast&share=0.5",
    "results?section=Compare&loss=role&bias=crowded&other_loss=focal&other_bias=size",
    "results?section=Classes&loss=role&bias=crowded&class=dog",
    "results?section=Runs&loss=role&bias=crowded&seed=1&curves=dog,car&review=True",
    "results?section=Export",
    "missing_labels?section=Training&missing=0.25&threshold=0.3&prevalence=0.3&separation=1.5"
    "&size=200&seed=3&noise=0.1&repeats=2&learner=logistic",
    "missing_labels?section=The article's table",
    "missing_labels?section=Mechanism&size=200",
    "missing_labels?section=Repair&size=500&audited=100",
    "missing_labels?section=Calculator&risk=0.7&prior=0.3&c=0.4&recorded-rate=0.2&checked=300&found=9",
    "missing_labels?section=Evaluation&mechanism=hard&size=200&positives=30&hidden=10",
    "missing_labels?section=Your dataset&features=imported&class=dog&dataset-threshold=0.25",
    "missing_labels?section=Worth the cost?",
    "annotators?pilot=own&save_for=twice",
    "budget?section=Every plan&study=imported, fast&losses=an&biases=uniform&seeds=0,1"
    "&shares=0,50&single_seconds=2.0&full_seconds=20.0&target=60.0",
    "budget?section=Labels to check&study=imported, fast&losses=an&biases=uniform&to_check=1000",
]
DOCUMENTED_CALLS = """
add add_scores annotators answer answers arrays audit_c biases budget cancel_cells cells
check_article classes compare compare_repairs completed_labels curves datasets explore_missing
explore_repairs export_table extract_features features figure find_run heat_map image import_answers
import_features import_labels judge_perfect_model model_file name_trust pilot plan_grid plan_undoing
predict quality quality_history repair_one_risk report retrain review runs scores simulate
simulated_scores start start_cells starvation stored_sweep survival sweep table team_bias
test_labels train undo_answers weights
"""
UNDOCUMENTED_FLAGS = {"spml train --seed", "spml sweep --seed", "spml budget --seed"}
PLUGIN = """
import numpy as np
from spml_core import Loss

def loss(b, weight):
    assert b.z.shape == b.named.shape == b.p.shape == b.log_p.shape == b.log_not_p.shape
    assert b.z.dim() == 3 and b.classes == 16 and b.epoch >= 1 and b.k > 1 and hasattr(b, "g")
    assert weight.shape == (len(b.z), 1, 1) and set(b.named.unique().tolist()) <= {0, 1}
    assert b.known_negative.shape == b.z.shape and not (b.known_negative * b.named).any()
    assert (b.at(b.z + 1).p >= b.p).all() and b.cross_entropy(1).allclose(-b.log_p, atol=1e-4)
    large = b.likeliest_unknown(weight / 10)
    assert large.any() and not (large * b.named).any()
    return b.cost(named=-b.log_p, unknown=-weight * b.log_not_p, negative=-b.log_not_p)

def bias(pairs):
    for name in "image label boxes area area_share distance closeness frequency".split():
        assert np.isfinite(getattr(pairs, name)).sum() == len(pairs), name
    assert np.isnan(pairs.mask_area).all() and pairs.classes[pairs.label[0]] == pairs.name[0]
    return pairs.name == "person"

LOSSES = {"probe": Loss(loss, search={"weight": [0.5]}, help="A probe.", needs_k=True)}
BIASES = {"people": bias}
"""


def test_commands_keep_their_arguments_and_flags():
    now = commands()
    for name, released in RELEASED["commands"].items():
        gone = released["flags"].items() - now[name]["flags"].items()
        assert {f"{name} {flag}" for flag, _ in gone} <= UNDOCUMENTED_FLAGS
        assert now[name]["arguments"] >= released["arguments"], name
        assert now[name]["required"] <= released["required"], name


def test_remove_keeps_its_json(released):
    assert command("remove twice --json")["json"]["removed"] == "twice"
    assert "twice" not in Lab().datasets()


def test_every_documented_call_is_still_there():
    assert set(DOCUMENTED_CALLS.split()) - set(signatures()) == set()


def test_training_keeps_its_settings_and_their_defaults():
    usual = TrainingSettings()
    assert [list(usual.losses), list(usual.seeds), list(usual.full_fractions)] == [
        ["an", "an-ls", "role", "em"],
        [0, 1, 2],
        [0],
    ]
    assert (usual.protocol, usual.biases, usual.features) == ("fast", None, None)
    documented = "models losses biases seeds protocol features full_fractions parameters"
    documented += " learning_rates batch_sizes epochs scheduler"
    assert usual.updated(**dict.fromkeys(documented.split())) == usual
    with pytest.raises(UserError, match="'seeds'"):
        Lab().train("demo", seed=0)


@pytest.mark.parametrize("name", sorted(RELEASED["signatures"].keys() - {"train"}))
def test_calls_keep_their_parameters(name):
    released, now = RELEASED["signatures"][name], signatures()[name]
    positional = [each for each in released if each[1] != "KEYWORD_ONLY"]
    assert now[: len(positional)] == positional
    assert [each for each in released if each not in now] == []
    assert [each for each in now if each[2] == "required" and each not in released] == []


def test_a_mistake_is_still_a_value_error():
    with pytest.raises(ValueError, match="nowhere") as raised:
        Lab().runs("nowhere")
    assert isinstance(raised.value, UserError)


def test_plugins_are_handed_what_they_were(released):
    Path("probe.py").write_text(PLUGIN)
    lab = Lab(plugin="probe.py")
    runs = lab.train("twice", losses=["probe"], biases=["people"], seeds=[0], full_fractions=[0.5])
    assert runs.test_map[0] > 40
    assert lab.survival("twice", "people").set_index("class").expected_share["person"] == 1


def test_pages_keep_their_routes(released, monkeypatch):
    routes, page = set(), st.Page

    def noted(*arguments, **settings):
        made = page(*arguments, **settings)
        routes.add(made._url_path)
        return made

    monkeypatch.setattr(st, "Page", noted)
    open_page("datasets", dataset="twice")
    assert routes >= {address.partition("?")[0] for address in ADDRESSES}


@pytest.mark.parametrize("address", ADDRESSES, ids=lambda address: address.partition("&")[0])
def test_an_address_selects_what_it_did(released, monkeypatch, address):
    """Each key is read, keeps its value, and is the value of its widget if it has one."""
    monkeypatch.setenv("SPML_DATA", str(Path.cwd()))  # or only uploads are offered
    page, _, query = address.partition("?")
    wanted, read, get = dict(parse_qsl(query), dataset="zipped"), set(), QueryParamsProxy.get
    index = QueryParamsProxy.__getitem__
    monkeypatch.setattr(QueryParamsProxy, "get", lambda q, k, d=None: read.add(k) or get(q, k, d))
    monkeypatch.setattr(QueryParamsProxy, "__getitem__", lambda q, k: read.add(k) or index(q, k))
    app = open_page(page, **wanted)
    assert wanted.keys() - read == set()
    for key, value in wanted.items():
        assert app.query_params[key] in (value, [value]), key
        if key in app.session_state:
            shown = app.session_state[key]
            assert (",".join(map(str, shown)) if isinstance(shown, list) else str(shown)) == value
