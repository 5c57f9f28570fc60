"""A thought's probes on the page, in Chromium."""

import pytest
from made_records import probe, probed_sweep, record, write_records
from page_runs import write_report

MARKUP = "</script><img src=x onerror=alert(1)>"


def open_cell(page, task, budget):
    page.keyboard.press("Escape")
    page.get_by_role("button", name=f"{task}, budget {budget}:").click()


def test_probes_lie_along_a_thought_that_has_no_text(tmp_path, open_page):
    unsure = (probe(500, False, 0.97999, MARKUP),)
    records = probed_sweep(answer=None) + [
        record("00-unsure", budget, False, visible_pass=None, probes=probes)
        for budget, probes in ((0, None), (1000, unsure))
    ]
    write_report(tmp_path, write_records(tmp_path / "made.jsonl", records), ["sure:0.99/1000"])
    page = open_page(tmp_path, bypass_csp=True)

    open_cell(page, "001", 1000)
    track = page.locator(".track").bounding_box()
    boxes = [mark.bounding_box() for mark in page.locator(".probe").all()]
    places = [(box["x"] + box["width"] / 2 - track["x"]) / track["width"] for box in boxes]
    assert places == pytest.approx([0.1, 0.4, 0.8], abs=0.002)
    assert page.locator(".probe").all_inner_texts() == ["✗", "✓", "✓"]
    assert page.inner_text(".first-right") == "first right at 400"
    assert page.inner_text(".stop") == "sure:0.99/1000 stops at 800"
    stop = page.locator(".stop").bounding_box()
    assert stop["x"] + stop["width"] == pytest.approx(track["x"] + 0.8 * track["width"], abs=2)

    open_cell(page, "001", "off")
    assert page.locator(".track").count() == 0

    open_cell(page, "00-unsure", 1000)
    assert page.locator(".flag").count() == 0
    said = "No probe was right. Replayed, sure:0.99/1000 stops at no probe."
    assert said in page.inner_text("dialog")
    cells = page.locator(".probe-list td").all_text_contents()
    assert cells == ["500", MARKUP, "0.9799", "not right"]


def test_each_sample_has_its_own_probes_and_stop(tmp_path, open_page):
    records = [
        record("a", 1000, sample=sample, probes=(probe(at, True, 1.0),))
        for sample, at in enumerate((0, 700))
    ]
    write_report(tmp_path, write_records(tmp_path / "made.jsonl", records))
    page = open_page(tmp_path)
    open_cell(page, "a", 1000)
    assert page.inner_text(".stop").endswith("stops at 0")
    page.select_option("#reply-sample", "1")
    assert page.inner_text(".stop").endswith("stops at 700")
