"""The task-by-budget grid and its replies, in Chromium."""

import json

import pytest
from page_runs import entry, record, sweep, write_report, write_run

from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.records.journal import read_entries
from pytest_thinkbudget.records.reading import load_run
from pytest_thinkbudget.reports.page import transcripts, write_page

HOSTILE = (
    '</script></title></style></svg><!--<script>alert(1)</script>"><img src=x onerror=alert(2)>'
    "&amp; {{ 7*7 }}"
)


def shown_tasks(page):
    return [text.split()[-1] for text in page.locator("#grid tbody th").all_inner_texts()]


def open_cell(page, task, budget):
    page.keyboard.press("Escape")
    page.get_by_role("button", name=f"{task}, budget {budget}:").click()
    return page.locator("dialog")


def pieces(block):
    return block.evaluate("node => [...node.childNodes].map(n => n.textContent).filter(Boolean)")


# Bypassing the page's content policy shows that the escaping holds by itself.
@pytest.mark.parametrize("bypass_csp", [True, False])
def test_text_stays_text(tmp_path, open_page, bypass_csp):
    fields = {"suite": HOSTILE, "answer": HOSTILE, "failure": HOSTILE, "extracted": HOSTILE}
    hostile = record(HOSTILE, 256, False, flags=(HOSTILE,), **fields)
    model = ModelInfo(name=HOSTILE, backend=HOSTILE)
    settings = Settings(system=HOSTILE, cut_words=HOSTILE)
    records, entries = [hostile, *sweep("zz")], [entry(hostile, HOSTILE, HOSTILE)]
    write_run(tmp_path, records, entries, model=model, settings=settings)
    write_report(tmp_path)
    page = open_page(tmp_path, bypass_csp=bypass_csp)
    page.locator("#grid button").first.click()
    for part in ("prompt", "answer", "failure", "extracted"):
        assert page.text_content(f"dialog .{part}") == HOSTILE
    assert pieces(page.locator(".thought"))[0] == HOSTILE
    assert page.text_content("#reply-title") == f"{HOSTILE}, task {HOSTILE}"
    assert page.title() == f"Thinking budgets for {HOSTILE}"
    assert page.locator("img, [onerror]").count() == 0
    assert page.locator("script").count() == 2


def test_a_policy_spec_stays_text(tmp_path, open_page):
    summary = write_report(write_run(tmp_path, sweep()))
    for row in summary.policies:
        row.policy = f"{HOSTILE},{row.policy}"
    write_page(tmp_path, load_run([tmp_path]), summary)
    page = open_page(tmp_path, bypass_csp=True)
    assert f"{HOSTILE},fixed:0" in page.inner_text("#results table")
    assert page.locator("img, [onerror]").count() == 0


def test_a_pytest_run_writes_a_page_with_its_replies(pytester, open_page):
    task = {"id": "sum", "prompt": f"What is 2 + 2? {HOSTILE}", "answer": 4}
    tasks = pytester.makefile(".tasks.jsonl", sums=json.dumps(task))
    result = pytester.runpytest_subprocess(tasks, "--budget=2,unlimited", "--think-out=run")
    assert result.ret == 0
    replies = {each.budget: each.reply for each in read_entries(pytester.path / "run")}
    page = open_page(pytester.path / "run")
    dialog = open_cell(page, "sum", 2)
    assert "SIMULATED" in dialog.locator("h3").inner_text()
    assert HOSTILE in dialog.locator(".prompt").text_content()
    thought, cut = pieces(dialog.locator(".thought"))
    assert (thought, cut) == (replies[2].thought, "Cut here, at the budget of 2 tokens")
    assert thought + dialog.locator(".rest").text_content() == replies["unlimited"].thought
    assert dialog.locator(".answer").text_content() == replies[2].answer


def test_rows_skip_the_lines_that_all_prompts_begin_with(tmp_path, open_page):
    records = [record("a"), record("b"), record("c", suite="alone")]
    entries = [entry(each, prompt=f"Solve this.\nTask {each.task}\nBe brief.") for each in records]
    write_report(write_run(tmp_path, records, entries))
    gists = open_page(tmp_path).locator("td.gist").all_inner_texts()
    assert gists == ["Solve this. Task c Be brief.", "Task a Be brief.", "Task b Be brief."]


def test_a_thought_is_held_once_with_every_cut_marked(tmp_path, open_page):
    first, second, third = "One 🤔 two ", "数 three ", "four."
    small = record("t", 4, False, finish="forced", answer="41", failure="assert f() == 42")
    middle, whole = record("t", 8, finish="forced"), record("t", "unlimited")
    entries = [
        entry(middle, first + second),
        entry(whole, first + second + third, thought_ended=True),
        entry(small, first + "\ufffd"),  # cut inside a character
    ]
    write_report(write_run(tmp_path, [record("t"), small, middle, whole], entries))
    assert (tmp_path / "report.html").read_text("utf-8").count(first) == 1

    page = open_page(tmp_path)
    dialog = open_cell(page, "t", 4)
    thought = dialog.locator(".thought")
    assert pieces(thought) == [first, "Cut here, at the budget of 4 tokens"]
    assert pieces(dialog.locator(".rest")) == [second, "cut at 8", third]
    assert dialog.locator(".answer").inner_text() == "41"
    assert dialog.locator(".failure").inner_text() == "assert f() == 42"
    dialog.get_by_role("radio", name="unlimited").check()
    ending = "The thought ended by itself"
    assert pieces(thought) == [first, "cut at 4", second, "cut at 8", third, ending]
    assert dialog.locator(".failure, .rest").count() == 0


def test_separate_thoughts_are_not_joined_and_each_ending_is_told(tmp_path, open_page):
    long_answer = record("t", 4, False, finish="cut_off", think_tokens=4)
    endless = record("t", "unlimited", False, finish="cut_off", think_tokens=50, answer="")
    entries = [entry(long_answer, "This way"), entry(endless, "That way")]
    write_report(write_run(tmp_path, [long_answer, endless], entries))
    page = open_page(tmp_path)
    thought = page.locator(".thought")
    open_cell(page, "t", 4)
    assert pieces(thought) == ["This way", "Cut here, at the budget of 4 tokens"]
    assert "The model gave no answer." in open_cell(page, "t", "unlimited").inner_text()
    assert pieces(thought) == ["That way", "Cut off here by a length limit"]


def test_a_cell_shows_the_prompts_that_its_test_asked(tmp_path, open_page):
    once, twice = record("once"), record("twice", calls=2)
    entries = [entry(once, prompt="asked"), entry(once, prompt="never asked", answer="other")]
    entries += [entry(twice, prompt="first", answer="a"), entry(twice, prompt="second")]
    write_report(write_run(tmp_path, [once, twice], entries))
    page = open_page(tmp_path)
    assert open_cell(page, "once", "off").locator("pre").all_inner_texts() == ["asked", "42"]
    texts = open_cell(page, "twice", "off").locator("pre").all_inner_texts()
    assert texts == ["first", "a", "second", "42"]


def test_samples_are_counted_and_each_can_be_read(tmp_path, open_page):
    records = [record("t", 0, n != 1, sample=n, answer=f"try {n}") for n in range(3)]
    write_report(write_run(tmp_path, records, samples=3))
    page = open_page(tmp_path)
    assert page.inner_text("#grid button b") == "2/3"
    dialog = open_cell(page, "t", "off")
    assert dialog.locator(".answer").inner_text() == "try 1"
    dialog.get_by_label("Sample").select_option(label="2: solved")
    assert dialog.locator(".answer").inner_text() == "try 2"


def test_false_passes_among_samples_are_marked_counted_and_opened_first(tmp_path, open_page):
    records = [
        record("t", 0, n == 0, sample=n, visible_pass=n != 1, answer=f"try {n}") for n in range(4)
    ]
    write_report(write_run(tmp_path, records, samples=4))
    page = open_page(tmp_path)
    assert page.inner_text("#grid button.falsePass b") == "1/4 !2"
    assert open_cell(page, "t", "off").locator(".answer").inner_text() == "try 2"


def test_filters(tmp_path, open_page):
    easy = record("easy")
    records = [easy, record("easy", 9), record("helped", 0, False), record("helped", 9)]
    records += [record("hurt"), record("hurt", 9, False, finish="cut_off")]
    records += [record("hard", 9, False, suite="code", visible_pass=True, timed_out=True)]
    write_report(write_run(tmp_path, records, [entry(easy, prompt="Count the Apples")]))
    page = open_page(tmp_path)
    assert page.locator("#grid button b").all_inner_texts() == list("!✓✓✗✓✓…")
    for kind, expected in {
        "budgets disagree": ["helped", "hurt"],
        "thinking helped": ["helped"],
        "thinking hurt": ["hurt"],
        "never solved": ["hard"],
        "passes only the visible test": ["hard"],
        "cut off": ["hurt"],
        "timed out": ["hard"],
        "every task": ["hard", "easy", "helped", "hurt"],
    }.items():
        page.select_option("#filter-kind", kind)
        assert shown_tasks(page) == expected
    page.select_option("#filter-suite", "sums")
    for words, expected in {
        "apples": ["easy"],
        "sums  hurt": ["hurt"],
        "HU": ["hurt"],
        "hard": [],
    }.items():
        page.fill("#filter-text", words)
        assert shown_tasks(page) == expected
    assert page.inner_text("#grid-count") == "No task matches."


def test_the_keyboard_reaches_every_cell(tmp_path, open_page):
    write_report(write_run(tmp_path, sweep(tasks=30)))
    page = open_page(tmp_path)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.id")

    page.focus("#filter-text")
    assert press("Tab", "ArrowDown", "ArrowRight").startswith("001, budget 256:")
    press("Enter", "ArrowRight")
    assert page.inner_text("#reply-title") == "sums, task 001"
    assert page.get_by_role("radio", name="1024").is_checked()
    assert press("Escape").startswith("001, budget 256:")
    assert press("Tab") == "page-on"
    press("Enter")
    assert shown_tasks(page) == ["025", "026", "027", "028", "029"]


def test_past_the_limit_the_least_telling_texts_are_left_out_aloud(
    tmp_path, open_page, monkeypatch
):
    monkeypatch.setattr(transcripts, "MAX_PAGE_CHARACTERS", 2500)
    monkeypatch.setattr(transcripts, "MAX_TRANSCRIPT_CHARACTERS", 1500)
    passes = {"easy": (True, True), "giant": (False, True), "hard": (False, False)}
    passes["mixed"] = (False, True)
    records = [record(task, 9 * n, pair[n]) for task, pair in passes.items() for n in (0, 1)]
    entries = [entry(each, each.task * (1000 // len(each.task))) for each in records[1::2]]
    entries[1] = entry(records[3], "giant" * 400)
    write_report(write_run(tmp_path, records, entries))
    page = open_page(tmp_path)
    assert "The texts of 4 of the 8 records are left out" in page.inner_text("#tasks .note")
    for task in passes:
        text = open_cell(page, task, 9).inner_text()
        assert ("left out" in text) == (task in ("easy", "giant")) == (task * 9 not in text)


def test_a_damaged_journal_costs_only_its_texts(tmp_path, open_page):
    write_run(tmp_path, [record()])
    (tmp_path / "replies.jsonl").write_text("not JSON\n")
    write_report(tmp_path)
    page = open_page(tmp_path)
    assert "line 1, is damaged" in page.inner_text("#tasks .note")
    assert open_cell(page, "1", "off").locator(".answer").inner_text() == "42"


def test_the_settings_show_but_not_where_the_model_is(tmp_path, open_page):
    settings = Settings(model="/home/someone/tiny.gguf", seed=0, top_k=7)
    write_report(write_run(tmp_path, [record()], settings=settings))
    assert "top_k 7 first_is_greedy no seed 0" in " ".join(
        open_page(tmp_path).inner_text("#run").split()
    )
    assert "someone" not in (tmp_path / "report.html").read_text("utf-8")


def test_an_unreadable_answer_is_marked_apart_from_a_wrong_one(tmp_path, open_page):
    records = [record("1", solved=False, unreadable=True), record("2", solved=False)]
    write_report(write_run(tmp_path, records))
    page = open_page(tmp_path)
    assert page.locator("#grid button b").all_inner_texts() == ["?", "✗"]
    page.select_option("#filter-kind", "unreadable")
    page.locator("#grid button").click()
    assert "no answer could be read" in page.inner_text("#reply-body")


def test_the_grid_is_filtered_by_tag(tmp_path, open_page):
    tags = {"1": ("easy", HOSTILE), "2": ("easy",), "3": ()}
    write_report(write_run(tmp_path, [record(task, tags=each) for task, each in tags.items()]))
    page = open_page(tmp_path, bypass_csp=True)
    for index, tasks in ((1, ["1"]), (2, ["1", "2"]), (0, ["1", "2", "3"])):
        page.select_option("#filter-tag", index=index)
        assert shown_tasks(page) == tasks
    assert HOSTILE in page.get_by_role("group", name="Accuracy by tag").inner_text()
    assert page.locator("img, [onerror]").count() == 0
