import re
import socket
import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT, answers, free_port, need, settle, spml, wait_until


def test_it_serves_from_any_folder_on_the_address_asked_for(page, tmp_path, monkeypatch):
    need(sys.platform == "linux", "a second loopback address")
    (tmp_path / "app.py").write_text("raise SystemExit('the wrong app.py')")
    (tmp_path / "mine.py").write_text("BIASES = {'my-own': lambda pairs: pairs.label + 1.0}")
    monkeypatch.setenv("STREAMLIT_SERVER_HEADLESS", "true")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    port = free_port()
    options = ["--address", "127.0.0.2", "--port", str(port), "--plugin", "mine.py"]
    command = [sys.executable, "-m", "spml_core", "app", *options, "--require-token"]
    server = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    try:
        wait_until(lambda: answers(f"http://127.0.0.2:{port}/_stcore/health") or server.poll())
        link = next(line for line in server.stdout if "token=" in line).split()[-1]
        assert page.goto(f"http://127.0.0.2:{port}").status == 403
        page.goto(link.replace("?", "label_sets?biases=my-own&"))
        page.get_by_text("my-own").first.wait_for()
        settle(page)
    finally:
        server.kill()
        server.wait()


def test_a_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = spml("app", "--port", port, status=2)
    assert done.stderr == f"Error: Port {port} is in use. Choose another with --port.\n"


def test_no_arguments_mean_the_dashboard_whose_plugin_is_checked_first(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("BIASES = {'mine': 1 / 0}")
    monkeypatch.setenv("SPML_PLUGIN", str(tmp_path / "mine.py"))
    (line,) = spml(status=2).stderr.splitlines()
    assert re.search("mine.py.*line 1: ZeroDivisionError", line)


@pytest.mark.parametrize("arguments", [["shwo"], ["show", "demo", "--jsn"]])
def test_a_usage_error_is_one_line(arguments):
    (line,) = spml(*arguments, status=2).stderr.splitlines()
    assert arguments[-1] in line


def test_the_version_comes_without_heavy_imports(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = spml("--version")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert done.stdout == f"spml {version}\n"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"sklearn", "scipy", "torch", "plotly", "streamlit"}
