"""The page as Chromium lays it out."""

import pytest
from page_runs import sweep, write_report, write_run

from pytest_thinkbudget.engine.settings import ModelInfo
from pytest_thinkbudget.records.run_info import LivePass, SuiteInfo

WIDTHS = pytest.mark.parametrize("width", [1280, 390])
FAULTS = """() => {
  const faults = [];
  const overlap = (a, b) => a.left < b.right - 0.5 && b.left < a.right - 0.5
    && a.top < b.bottom - 0.5 && b.top < a.bottom - 0.5;
  for (const suite of document.querySelectorAll(".suite")) suite.classList.remove("unchosen");
  for (const svg of document.querySelectorAll("svg")) {
    if (!svg.checkVisibility()) continue;
    const boxes = (selector) => [...svg.querySelectorAll(selector)]
      .map((node) => [node.textContent, node.getBoundingClientRect()]);
    const [texts, whole] = [boxes("text"), svg.getBoundingClientRect()];
    const markers = boxes(":not(.dot) > .marker");
    if (whole.right > svg.parentElement.getBoundingClientRect().right) faults.push("it is cut off");
    texts.forEach(([text, box], index) => {
      for (const [other, otherBox] of [...texts.slice(index + 1), ...markers]) {
        if (overlap(box, otherBox)) faults.push(`${text} overlaps ${other || "a marker"}`);
      }
      if (box.left < whole.left || box.right > whole.right || box.bottom > whole.bottom) {
        faults.push(`${text} leaves its chart`);
      }
      if (box.height < 10) faults.push(`${text} is too small`);
    });
    for (const dot of svg.querySelectorAll(".dot")) {
      const name = dot.querySelector("title").textContent.split(": ")[0];
      const entries = [...svg.querySelectorAll(".key")]
        .map((key) => [...key.querySelectorAll("text")]);
      const spelled = (texts) => texts.slice(1, -2).map((text) => text.textContent).join("");
      const [number] = entries.find((texts) => name.startsWith(spelled(texts).replace(/…| †/, ""))
        && (spelled(texts).length >= name.length || spelled(texts).endsWith("…")));
      const [, label] = boxes(".dot text").find(([text]) => text === number.textContent);
      const point = dot.querySelector(".marker").getBoundingClientRect();
      if (Math.hypot(label.x - point.x, label.y - point.y) > 45) faults.push(`${name} is far off`);
    }
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  return faults;
}"""


@WIDTHS
@pytest.mark.parametrize("name", ["energy", "mbpp-greedy", "mbpp-samples"])
def test_no_labels_overlap_for_the_recordings(tmp_path, open_page, shared, name, width):
    write_report(tmp_path, shared / "recordings" / f"qwen35-4b-{name}.jsonl")
    page = open_page(tmp_path, width)
    assert page.locator("svg").count() >= 3
    assert page.evaluate(FAULTS) == []
    assert "no prompts and no thoughts" in page.inner_text("#tasks")
    assert "settings are unknown" in page.inner_text("#run")


@WIDTHS
def test_no_labels_overlap_in_a_cluster(tmp_path, open_page, width):
    budgets = (0, *range(1000, 1012))
    specs = [f"escalate:0,{budget}" for budget in budgets[1:]]
    specs.append(f"continue:{','.join(map(str, budgets))}")
    records = sweep("close", budgets=budgets)
    records += sweep("same", budgets=budgets, tokens=2000, hidden_pass=False)
    summary = write_report(write_run(tmp_path, records), specs=specs)
    page = open_page(tmp_path, width)
    assert page.locator(".dot").count() == 6 * len(summary.rows("same")) >= 3 * 25
    assert page.evaluate(FAULTS) == []


@WIDTHS
def test_long_and_wide_names_stay_inside(tmp_path, open_page, width):
    records = sweep("W" * 300, tasks=3) + sweep("数学" * 40, tasks=3, joules=1e-5)
    model = ModelInfo(name="QWEN3.5-MAMMOTH-WWW-Q4_K_M-" * 9, backend="stub", simulated=True)
    write_report(write_run(tmp_path, records, model=model))
    assert open_page(tmp_path, width).evaluate(FAULTS) == []


def test_the_check_sees_an_overlap(tmp_path, open_page):
    write_report(write_run(tmp_path, sweep()))
    page = open_page(tmp_path)
    page.evaluate(
        "document.querySelector('.key').after(document.querySelector('.key').cloneNode(1))"
    )
    assert any("overlaps" in fault for fault in page.evaluate(FAULTS))


def test_the_recommendation_comes_first_and_leads_to_its_suite(tmp_path, open_page):
    suites = {"absent": SuiteInfo(skipped="no data")}
    summary = write_report(write_run(tmp_path, sweep("code") + sweep("sums"), suites=suites))
    page = open_page(tmp_path)
    policy = summary.suites[2].recommendation.policy
    first = page.locator("main > section").first
    assert f"Think for up to 1,024 tokens ({policy})." in first.inner_text()
    assert "skipped: no data" in first.inner_text()
    first.get_by_role("link", name="sums").click()
    shown = page.locator(".suite:visible")
    assert shown.locator("h3").inner_text() == "sums 40 tasks"
    assert shown.locator(".chosen th").first.inner_text().startswith(policy)
    page.get_by_role("radio", name="sums").press("ArrowRight")
    assert shown.locator("h3").inner_text() == "all suites pooled 80 tasks"


def test_without_scripts_every_suite_shows(tmp_path, open_page):
    write_report(write_run(tmp_path, sweep("code") + sweep("sums")))
    assert open_page(tmp_path, java_script_enabled=False).locator("svg:visible").count() == 15


def test_live_figures_stand_beside_replayed_ones(tmp_path, open_page):
    figures = {"tasks": 40, "accuracy": 0.5, "tokens": 321.0, "seconds": 1.5, "joules": 30.0}
    unknown = {"false_visible_commit": None, "think_tokens": None}
    live = LivePass(policy="fixed:256", suite="sums", joules_basis="measured", **figures, **unknown)
    write_report(write_run(tmp_path, sweep(joules_basis="estimated"), live=[live]))
    text = " ".join(open_page(tmp_path).inner_text("#live").split())
    assert "fixed:256 live 40 50.0 - 321.0 1.5 30.0 60.0 replayed 40" in text
    assert "Joules are live, measured; and replayed, estimated." in text


def test_a_run_with_no_records_still_has_a_page(tmp_path, open_page):
    write_report(write_run(tmp_path, [], missing_records=None))
    text = open_page(tmp_path).inner_text("body")
    assert "INCOMPLETE" in text
    assert "There are no records yet." in text


def test_a_chart_can_be_saved_from_the_page(tmp_path, open_page):
    write_report(write_run(tmp_path, sweep()))
    page = open_page(tmp_path)
    for suffix, start in {"png": b"\x89PNG", "svg": b"<svg"}.items():
        with page.expect_download() as saved:
            page.get_by_role("button", name=f"Save {suffix}").first.click()
        assert saved.value.suggested_filename == f"sums.accuracy-against-cost.{suffix}"
        assert saved.value.path().read_bytes().startswith(start)
