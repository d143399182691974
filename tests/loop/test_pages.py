"""The loop in a browser."""

from itertools import compress

import pandas as pd
import pytest
from playwright.sync_api import expect

from spml_core import Lab, Tagger
from spml_core.jobs.queue import Queue
from spml_core.jobs.running import wait
from spml_core.tagging.current_model import current_model
from spml_core.tagging.review import questions
from spml_core.workspace.answers import newest_answers
from tests import toy
from tests.loop import team
from tests.support import dashboard, open_page, settle, wait_until


def downloaded(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return download.value.path()


def look_at_all(page):
    for tile in page.locator(".question").all():
        tile.scroll_into_view_if_needed()
        page.wait_for_timeout(150)
    page.locator(".questions.seen").wait_for()


def test_from_class_folders_to_tagged_photographs(lab, store, page, photos, tmp_path):
    names, classes = store.dataset.file_names, store.dataset.classes
    with dashboard() as address:
        page.goto(f"{address}/check_labels?dataset=team&section=Pilot&pilot_size=90")
        for done, row in enumerate(lab.pilot("team", 90).rows[:3], start=1):
            page.locator(f".pilot[data-row='{row}'].seen:not(.leaving)").wait_for()
            named = list(compress(classes, store.dataset.labels.present[row]))
            for name in (c for c in classes if team.truth(names[row], c) and c not in named):
                if done == 2:
                    page.keyboard.type(f"{name}\n")
                else:
                    page.get_by_role("button", name=name, exact=True).click()
            page.keyboard.press("Enter")
            wait_until(lambda n=done: newest_answers(store).completed.sum() == n)
        settle(page)

        # The rest of the pilot, by its file.
        file = tmp_path / "pilot.csv"
        file.write_bytes(downloaded(page, "CSV sheet").read_bytes())
        page.get_by_role("radio", name="Answers").click()
        page.locator("input[type=file]").set_input_files(team.fill_in(file))
        page.get_by_text("pilot.csv").wait_for()
        settle(page)
        page.get_by_role("button", name="Take these answers").click()
        wait_until(lambda: newest_answers(store).completed.sum() == 90)

        page.get_by_role("radio", name="Questions").click()
        asked = questions(store, current_model(store).run, 12)
        first = asked[asked["class"] == asked["class"][0]]
        expect(page.locator(".question .box")).to_have_count(12, timeout=90_000)
        settle(page)
        other = page.context.new_page()
        other.goto(page.url)
        other.locator(".question").first.wait_for()
        for line in first.to_dict("records"):
            if team.truth(line["file_name"], line["class"]):
                page.locator(f".question[data-row='{line['row']}']").click()
        look_at_all(other)
        other.get_by_role("button", name="next class").click()  # it has seen none of those clicks
        expected = list(map(team.truth, first["file_name"], first["class"]))
        wait_until(
            lambda: (
                questions(store, current_model(store).run, 12)["answer"][:12].tolist() == expected
            )
        )
        other.close()
        table = lab.answers("team")
        truths = map(team.truth, table["file_name"], table["class"])
        assert (table["present"] == "yes").tolist() == list(truths) and any(expected)

        page.get_by_role("button", name="Train on the newest answers").click()
        wait_until(lambda: len(lab.quality_history("team")) == 2, 300)
        page.get_by_role("button", name="Cancel").wait_for(state="detached")
        page.get_by_role("radio", name="Quality").click()
        page.get_by_text(str(lab.quality("team").f1)).wait_for()
        expect(page.locator(".js-plotly-plot")).to_have_count(2, timeout=90_000)
        settle(page)

        page.get_by_role("link", name="Tag new photographs").click()
        page.locator(".tile").first.wait_for()
        settle(page)
        (broken := tmp_path / "broken.jpg").write_text("no image")
        new = sorted((photos / "new").iterdir())[:3]
        page.locator("input[type=file]").set_input_files([*new, broken])
        page.get_by_text("broken.jpg cannot be read").wait_for()
        settle(page)
        tags = pd.read_csv(downloaded(page, "Download the tags"))
        alone = Tagger.load(downloaded(page, "The model (.npz)")).predict(new).table()
        assert tags["file_name"].tolist() == [file.name for file in new]
        assert tags[list(classes)].to_numpy() == pytest.approx(alone[list(classes)].to_numpy())
        expect(page.locator("canvas.heat:visible")).to_have_count(1)


@pytest.mark.parametrize("section", ["Pilot", "Questions", "Quality", "Answers"])
def test_each_section_draws_before_any_answer_and_from_a_stale_link(lab, section):
    stale = dict.fromkeys(("run", "class", "place", "per_class", "pilot_size"), "gone")
    assert not open_page("check_labels", dataset="team", section=section, **stale).error


def test_the_page_opens_on_the_pilot_until_that_is_done(lab):
    def opened():
        app = open_page("check_labels", dataset="team")
        return app.session_state["section"], len(app.button)

    assert opened() == ("Pilot", 0)
    team.label_fully(lab, "team", None)
    assert opened() == ("Questions", 1)  # and it offers to train


def test_the_simulated_annotator_plays_a_round_in_one_click(workspace, monkeypatch):
    monkeypatch.setattr(Queue, "_start_worker", lambda queue, lane: None)
    store = toy.add_toy(workspace)
    (lab := Lab()).retrain("toy")
    app = open_page("check_labels", dataset="toy")
    next(button for button in app.button if "simulated" in button.label).click().run()
    assert not app.exception and not app.error and newest_answers(store).simulated
    wait(Queue(workspace, start_workers=False), lab.jobs()[0])
    assert lab.quality_history("toy")["simulated"].tolist() == [False, True]
    assert open_page("check_labels", dataset="toy", section="Quality").get("plotly_chart")
