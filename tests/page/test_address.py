"""What the page shows survives a reload, Back and a shared link."""

import pytest
from page_runs import sweep, write_report, write_run


@pytest.fixture
def page(tmp_path, open_page):
    records = sweep("code") + sweep("a&b=c #", tags=("two  words",))
    write_report(write_run(tmp_path, records))
    return open_page(tmp_path)


def seen(page):
    return {
        "chosen": page.locator("#suite-choice label:has(:checked)").inner_text().strip(),
        "shown": page.locator(".suite:visible h3").inner_text().rsplit(" ", 2)[0],
        "filters": page.locator("#tasks > .filters [name]").evaluate_all(
            "a => a.map(e => e.value)"
        ),
        "rows": page.inner_text("#grid-count"),
        "reply": page.locator("dialog[open]").all_inner_texts(),
    }


def test_a_reload_and_a_link_show_the_same(page):
    page.get_by_role("radio", name="a&b").check()
    page.select_option("#filter-tag", index=1)
    page.fill("#filter-text", "0")
    page.get_by_role("link", name="Tasks").click()
    page.click("#page-on")
    page.locator("#grid button").nth(4).click()
    page.get_by_role("radio", name="1024").check()
    before, address = seen(page), page.url
    assert before["rows"].startswith("Tasks 26 to 40 of 40")
    assert "a&b=c #, task 026" in before["reply"][0]
    page.reload()
    assert seen(page) == before
    page.goto(address.partition("#")[0])
    assert seen(page)["reply"] == []
    page.goto(address)
    assert seen(page) == before
    assert page.get_by_role("radio", name="1024").is_checked()
    page.keyboard.press("Escape")
    page.reload()
    assert seen(page) == before | {"reply": []}


def test_back_undoes_each_step_and_the_controls_agree(page):
    steps = [
        lambda: page.get_by_role("link", name="code").click(),
        lambda: page.get_by_role("radio", name="pooled").check(),
        lambda: page.select_option("#filter-kind", "thinking helped"),
        lambda: page.locator("#grid button").first.click(),
    ]
    history = []
    for step in steps:
        history.append(seen(page))
        step()
    for earlier in reversed(history):
        page.go_back()
        assert seen(page) == earlier
        assert earlier["chosen"] == earlier["shown"]


def test_an_address_that_names_nothing_here_shows_the_start(page):
    start = seen(page)
    page.goto(f"{page.url}#suite=x&in=y&show=constructor&page=-3&of=code&task=000&budget=7&at=%")
    page.reload()
    assert seen(page) == start
