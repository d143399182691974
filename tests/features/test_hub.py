import json
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from spml_core.errors import UserError
from spml_core.features import hub
from spml_core.features.backbones import find_backbone
from spml_core.features.extract import load_extractor
from tests.mirror import serve
from tests.support import free_port

COMMIT = "a" * 40
FILES = {
    "config.json": b"{}",
    "preprocessor_config.json": b"{ }",
    "model.safetensors": b"w" * 50_000,
    "tokenizer.json": b"{  }",
    "tokenizer_config.json": b"{   }",
}


class OneModel(BaseHTTPRequestHandler):
    """The little of the hub that a download needs."""

    def do_HEAD(self):
        name = self.path.rpartition("/")[2]
        if "/tree/" in self.path:
            sizes = {path: len(content) for path, content in FILES.items()}
            tree = [{"type": "file", "path": p, "size": n, "oid": COMMIT} for p, n in sizes.items()]
            body = json.dumps(tree).encode()
        elif self.path.startswith("/api/"):
            files = [{"rfilename": path} for path in FILES]
            body = json.dumps({"id": "org/model", "sha": COMMIT, "siblings": files}).encode()
        else:
            body = FILES[name]
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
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
        yield
        server.shutdown()


def test_a_download_reports_its_bytes_and_happens_once(one_model, use_hub):
    reports = []
    folder = hub.model_folder("org/model", progress=lambda *report: reports.append(report))
    assert max(reports) == (50_005, 50_005)
    use_hub(f"http://127.0.0.1:{free_port()}")
    assert hub.model_folder("org/model") == folder


@pytest.mark.parametrize("lost", FILES)
def test_an_interrupted_download_goes_on(one_model, tmp_path, lost):
    # As every version of the hub's client leaves it, with no list of the files to come.
    repository = tmp_path / "cache/models--org--model"
    (folder := repository / "snapshots" / COMMIT).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    for name in FILES.keys() - {lost}:
        (folder / name).write_bytes(FILES[name])
    assert (hub.model_folder("org/model", tokenizer=True) / lost).read_bytes() == FILES[lost]


def test_an_unreachable_hub_offers_the_builtin_extractor(use_hub):
    use_hub(f"http://127.0.0.1:{free_port()}")
    with pytest.raises(UserError, match=r"Cannot reach.*org/model.*'builtin'"):
        load_extractor(find_backbone("org/model"))


def test_a_silent_hub_is_given_up(use_hub, monkeypatch):
    monkeypatch.setattr(hub, "TIMEOUT", 0.1)
    with serve() as server:
        server.files["api/models/org/model"], server.stalls_after = b"{}", 0
        use_hub(server.address)
        with pytest.raises(UserError, match="Cannot reach"):
            load_extractor(find_backbone("org/model"))


def test_an_unknown_model_offers_the_builtin_extractor(use_hub):
    with serve() as server:
        use_hub(server.address)
        with pytest.raises(UserError, match=r"'org/model'.*HF_TOKEN.*'builtin'"):
            load_extractor(find_backbone("org/model"))
