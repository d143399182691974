"""Run by .ci/check-wheel, against the `spml` of a clean installation."""

import json
import os
import subprocess

from spml_core.ui.main import GROUPS
from tests.support import answers, free_port, settle, wait_until


def test_it_trains_and_serves_every_page(page, tmp_path):
    spml, port = os.environ["SPML_INSTALLED"], free_port()
    command = [spml, "train", "demo", "--loss", "an", "--seeds", "0", "--json"]
    runs = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert len(runs) == 4 and all(run["test_map"] > 50 for run in runs)
    subprocess.run([spml, "report", "demo"], cwd=tmp_path, check=True)
    assert "Test mAP on demo" in (tmp_path / "demo-report.html").read_text()

    headless = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"}
    server = subprocess.Popen([spml, "app", "--port", str(port)], cwd=tmp_path, env=headless)
    try:
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/_stcore/health"))
        titles = {name: title for pages in GROUPS.values() for name, (title, _) in pages.items()}
        for name, title in (titles | {"overview": "SPML Bias Lab"}).items():
            page.goto(f"http://127.0.0.1:{port}/{name}".removesuffix("overview"))
            settle(page)
            assert title in page.locator("[data-testid=stMain] h2").first.inner_text()
            assert page.get_by_test_id("stException").count() == 0
    finally:
        server.terminate()
        server.wait()
