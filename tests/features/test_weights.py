import json
import os
import shutil
import socket
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from spml_core.errors import UserError
from spml_core.features import weights
from spml_core.features.backbones import BACKBONES, find_backbone
from spml_core.features.extract import load_extractor
from spml_core.features.weights import (
    hub_revision,
    local_weights_identity,
    model_folder,
    weights_identity,
)
from tests.support import free_port

COMMIT, LATER = "a" * 40, "b" * 40
MODEL = find_backbone("org/model")
FILES = {
    "config.json": b"{}",
    "preprocessor_config.json": b"{ }",
    "model.safetensors": b"w" * 50_000,
    "tokenizer.json": b"{  }",
    "tokenizer_config.json": b"{   }",
}


class OneModel(BaseHTTPRequestHandler):
    """A hub that serves files by name, and answers 404 to everything else, listings included."""

    def do_HEAD(self):
        revision, _, name = self.path.removeprefix("/org/model/resolve/").partition("/")
        commit = max(self.server.commits) if revision == "main" else revision
        files = self.server.commits.get(commit, {})
        body = files.get(name, b"")
        self.send_response(200 if name in files else 404)
        if files:
            self.send_header("X-Repo-Commit", commit)
        if files and name not in files:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("ETag", sha1(body).hexdigest())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def use_hub(tmp_path, monkeypatch):
    """Starts with an empty cache, and takes the address of a stand-in for the hub."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))

    def use(address):
        files = constants.HUGGINGFACE_CO_URL_TEMPLATE.removeprefix(constants.ENDPOINT)
        monkeypatch.setattr(constants, "ENDPOINT", address.rstrip("/"))
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", constants.ENDPOINT + files)

    return use


@pytest.fixture
def one_model(use_hub):
    with ThreadingHTTPServer(("127.0.0.1", 0), OneModel) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        use_hub(f"http://127.0.0.1:{server.server_port}")
        server.commits = {COMMIT: dict(FILES)}
        yield server.commits
        server.shutdown()


def test_a_download_reports_its_bytes_and_happens_once(one_model, use_hub):
    reports = []
    folder = model_folder(MODEL, lambda *report: reports.append(report))
    assert max(reports) == (50_000, 50_000)
    use_hub(f"http://127.0.0.1:{free_port()}")
    assert model_folder(MODEL) == folder


@pytest.mark.parametrize("lost", FILES)
def test_an_interrupted_download_goes_on(one_model, tmp_path, lost):
    # As every version of the hub's client leaves it, with no list of the files to come.
    repository = tmp_path / "cache/models--org--model"
    (folder := repository / "snapshots" / COMMIT).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    for name in FILES.keys() - {lost}:
        (folder / name).write_bytes(FILES[name])
    assert (model_folder(MODEL, tokenizer=True) / lost).read_bytes() == FILES[lost]


def test_an_unreachable_hub_offers_the_builtin_extractor(use_hub):
    use_hub(f"http://127.0.0.1:{free_port()}")
    with pytest.raises(UserError, match=r"Cannot reach.*org/model.*'builtin'"):
        load_extractor(find_backbone("org/model"))


def test_a_silent_hub_is_given_up(use_hub, monkeypatch):
    monkeypatch.setattr(weights, "TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        use_hub(f"http://127.0.0.1:{server.getsockname()[1]}")
        with pytest.raises(UserError, match="Cannot reach"):
            load_extractor(MODEL)


def test_an_unknown_model_offers_the_builtin_extractor(one_model):
    with pytest.raises(UserError, match=r"'org/other'.*HF_TOKEN.*'builtin'"):
        load_extractor(find_backbone("org/other"))


def test_a_hub_model_and_a_folder_with_its_files_have_one_identity(one_model, tmp_path):
    assert (local_weights_identity(MODEL), hub_revision(MODEL)) == (None, None)
    identity = weights_identity(MODEL)
    assert (local_weights_identity(MODEL), hub_revision(MODEL)) == (identity, COMMIT)
    (folder := tmp_path / "copy").mkdir()
    for name, content in (FILES | {"notes.json": b"[]"}).items():
        (folder / name).write_bytes(content)
    copy = find_backbone(str(folder))
    assert (weights_identity(copy), hub_revision(copy)) == (identity, None)

    seen = {identity, weights_identity(BACKBONES["builtin"])}
    for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
        (folder / name).write_bytes(FILES[name][::-1].upper())  # of the same size
        os.utime(folder / name, (0, 0))
        seen.add(weights_identity(copy))
    assert len(seen) == 5
    shutil.rmtree(folder)
    assert local_weights_identity(copy) is None


def test_a_model_stays_at_its_commit_and_another_can_be_asked_for(one_model):
    first = weights_identity(MODEL)
    one_model[LATER] = FILES | {"model.safetensors": b"other"}
    assert model_folder(MODEL, tokenizer=True).name == COMMIT
    assert local_weights_identity(MODEL, revision=LATER) is None
    assert weights_identity(MODEL, revision=LATER) != first
    assert weights_identity(MODEL) == first
    with pytest.raises(UserError, match=f"revision {'c' * 40}"):
        weights_identity(MODEL, revision="c" * 40)


def test_every_shard_is_downloaded_and_counts(one_model):
    index = json.dumps({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}).encode()
    files = {"config.json": b"{}", "processor_config.json": b"{ }", "one.safetensors": b"1"}
    files["model.safetensors.index.json"] = index
    one_model[COMMIT] = files | {"two.safetensors": b"2"}
    one_model[LATER] = files | {"two.safetensors": b"3"}
    assert weights_identity(MODEL) != weights_identity(MODEL, revision=COMMIT)
    assert {file.name for file in model_folder(MODEL).iterdir()} == set(one_model[LATER])


def test_an_extractor_says_which_weights_it_loaded(one_model, save):
    from transformers import ResNetConfig, ResNetModel

    local = save(ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])))
    one_model[COMMIT] = {file.name: file.read_bytes() for file in local.folder.iterdir()}
    one_model[LATER] = FILES
    extractors = load_extractor(local, 32), load_extractor(MODEL, 32, revision=COMMIT)
    assert [each.weights for each in extractors] == [weights_identity(local)] * 2
    assert [each.revision for each in extractors] == [None, COMMIT]
    assert load_extractor(BACKBONES["builtin"]).weights == weights_identity(BACKBONES["builtin"])
