"""The page on a phone, in the dark and on paper."""

import pytest
from page_runs import entry, sweep, write_report, write_run

PAPER_PX = 700
CONTRASTS = """() => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[0-9.]+/g).map((x) => ((x / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const ground = (node) => {
    const own = getComputedStyle(node).backgroundColor;
    return own.startsWith("rgba") ? ground(node.parentElement) : own;
  };
  const texts = [...document.querySelectorAll("body :not(svg, svg *, script, option)")];
  const pairs = texts.map((node) => [light(getComputedStyle(node).color), light(ground(node))]);
  const least = Math.min(...pairs.map((pair) => Math.max(...pair) / Math.min(...pair)));
  return [light(ground(document.body)), least];
}"""


@pytest.fixture
def folder(tmp_path):
    fields = {"prompt_tokens": 90, "seconds": 1.5, "latency": 9.0, "unreadable": True}
    records = sweep(budgets=(0, 128, 256, 512, 1024, 2048), **fields)
    entries = [entry(each, prompt=f"What is {each.task} and one more?") for each in records]
    write_report(write_run(tmp_path, records, entries), price=(0.1, 0.4))
    return tmp_path


def test_on_a_phone_a_row_shows_its_prompt_and_every_cell(folder, open_page):
    page = open_page(folder, 390)
    assert page.locator("td.gist").first.bounding_box()["width"] > 300
    cells = [
        cell.bounding_box() for cell in page.locator("#grid tbody tr:first-child button").all()
    ]
    assert [box["x"] + box["width"] <= 390 for box in cells] == [True] * 6


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_themes_can_be_read(folder, open_page, scheme):
    page = open_page(folder, color_scheme=scheme)
    ground, least_contrast = page.evaluate(CONTRASTS)
    assert (ground < 0.2, least_contrast >= 4.5) == (scheme == "dark", True)
    chart = page.locator("figure svg").first
    assert ("invert" in chart.evaluate("svg => getComputedStyle(svg).filter")) == (scheme == "dark")


def test_print_has_every_column_and_the_closed_sections_in_light(folder, open_page):
    page = open_page(folder, PAPER_PX, color_scheme="dark")
    costs = page.get_by_text("Costs, replayed")
    assert not costs.evaluate("node => node.checkVisibility()")
    page.emulate_media(media="print")
    assert costs.evaluate("node => node.checkVisibility()")
    edges = page.locator("table").evaluate_all(
        "all => all.map(t => t.getBoundingClientRect().right)"
    )
    assert max(edges) <= PAPER_PX
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(31, 38, 48)"


def test_no_table_has_two_columns_of_one_name_and_the_best_budget_is_marked(folder, open_page):
    page = open_page(folder)
    for head in page.locator("thead").all():
        names = [" ".join(text.split()) for text in head.locator("th").all_text_contents()]
        assert len(set(names)) == len(names)
    assert (
        page.locator("tbody th", has_text="best fixed").first.inner_text().startswith("fixed:2048")
    )


def test_a_snippet_is_copied_as_it_stands(folder, open_page):
    page = open_page(folder, permissions=["clipboard-read", "clipboard-write"])
    page.get_by_text("Put it to work").click()
    page.get_by_role("button", name="Copy").last.click()
    page.get_by_role("button", name="Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("from pytest_thinkbudget import Thinker\nwith Thinker.from_run(")
    assert copied.endswith(".answer)")
