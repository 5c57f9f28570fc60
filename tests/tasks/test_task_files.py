import csv
import io
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.files import MAX_FILE_BYTES, is_task_file, task_file
from pytest_thinkbudget.tasks.task import Task

ROWS = [
    {"id": "011", "prompt": 'A café, "half" full;\nhow many?', "answer": -1234.5},
    {"id": "b", "prompt": "Is it wet?", "answer": "no"},
    {"id": "c", "prompt": "Grass?", "choices": ["red", "green, mostly"], "answer": "B"},
    {
        "id": "d",
        "prompt": "Write f.",
        "visible": "assert f(1) == 2",
        "hidden": ["assert f('a') == 'aa'", 'assert f("|") == "||"'],
        "setup": "import math",
        "reference": "def f(x):\n    return 2 * x",
    },
]


def as_csv(rows, join="\n".join, **dialect):
    text = io.StringIO()
    names = dict.fromkeys(name for row in rows for name in row)
    writer = csv.DictWriter(text, names, lineterminator="\n", **dialect)
    writer.writeheader()
    for row in rows:
        writer.writerow({k: join(v) if isinstance(v, list) else v for k, v in row.items()})
    return text.getvalue()


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def load(form, content):
        file = folder / f"own.tasks.{form}"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(task_file(file).load(None).tasks)

    return load


SAVED = {
    "jsonl": ("jsonl", as_jsonl(ROWS)),
    "lines named json": ("json", as_jsonl(ROWS)),
    "json": ("json", json.dumps(ROWS, indent=2)),
    "wrapped json": ("json", json.dumps({"about": [1], "tasks": ROWS, "author": "x"})),
    "nulls and own keys": ("jsonl", as_jsonl({"choices": None, "_notes": 1} | r for r in ROWS)),
    "yaml": ("yaml", yaml.safe_dump(ROWS).replace("'no'", "no").replace("'011'", "011")),
    "wrapped yaml": ("yml", yaml.safe_dump({"tasks": ROWS})),
    "yaml documents": ("yaml", yaml.safe_dump_all(ROWS)),
    "csv": ("csv", as_csv(ROWS)),
    "json in cells": ("CSV", as_csv(ROWS, json.dumps)),
    "pandas lists": ("csv", as_csv(ROWS, repr)),
    "tabs": ("csv", as_csv(ROWS, delimiter="\t")),
    "decimal comma": ("csv", as_csv(ROWS, delimiter=";").replace("-1234.5", "-1.234,50")),
    "accounting": ("csv", as_csv(ROWS).replace("-1234.5", '"(1,234.50)"')),
    "titles": ("csv", "My prompt list,,\n\n" + as_csv(ROWS).replace("prompt", " Prompt ") + ",,\n"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    "resave",
    [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: f"```\n{text}\n```\n"],
    ids=["clean", "windows", "fenced"],
)
def test_every_way_to_save_gives_the_same_tasks(load, saved, resave):
    form, text = SAVED[saved]
    assert load(form, resave(text)) == [Task(**row) for row in ROWS]


@given(st.lists(st.text("a1 ,;\"'\n\t#:-[é\u2028").map(str.strip).filter(bool), min_size=1))
def test_any_prompt_is_read_back_from_each_format(load, prompts):
    rows = [{"prompt": prompt, "answer": 1} for prompt in prompts]
    for form, write in {"csv": as_csv, "jsonl": as_jsonl, "yaml": yaml.safe_dump}.items():
        assert [task.prompt for task in load(form, write(rows))] == prompts


@given(
    form=st.sampled_from(["csv", "json", "yaml"]),
    pieces=st.lists(
        st.sampled_from([*'{}[]":,\n-&*1\0', "prompt", "answer", "choices", "tasks", ": ", "<<"])
    ),
)
def test_any_text_gives_tasks_or_a_message_that_names_the_file(load, form, pieces):
    try:
        outcome = load(form, "".join(pieces))
    except ThinkBudgetError as error:
        outcome = "own.tasks" in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("csv", "question,A,B,C,answer\nGrass?,red,green,,b"),
        ("csv", "prompt,option 1,option 2,answer\nGrass?,red,green,green"),
        ("csv", "prompt,choices,answer\nGrass?,A) red | B) green,B"),
        ("yaml", "- prompt: Grass?\n  choices: {A: red, B: green}\n  answer: B"),
        ("yaml", "x: &x {choices: [red, green]}\ntasks: [{<<: *x, prompt: 'Grass?', answer: B}]"),
    ],
)
def test_ways_to_write_choices(load, form, text):
    expected = Task(id="001", prompt="Grass?", choices=["red", "green"], answer="B")
    assert load(form, text) == [expected]


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ('prompt,answer\na,"1,250"\nb,1.250', ["1250", "1.25"]),
        ("prompt;answer\na;1,250\nb;0,5", ["1.25", "0.5"]),
        ("prompt;answer\na;1.250\nb;0,5", ["1250", "0.5"]),
        ("prompt;answer\na;1.250\nb;0.5", ["1.25", "0.5"]),
        ("prompt;answer\na;12,50 €\nb;1 234,5", ["12.5", "1234.5"]),
        ("prompt,answer\na,0.25-\nb,25%\nc,1.5E+03", ["-0.25", "25", "1500"]),
        ("prompt,answer,kind\na,NaN,Text\nb,1.10,text", ["NaN", "1.10"]),
    ],
)
def test_numbers_as_spreadsheets_write_them(load, text, answers):
    assert [task.answer for task in load("csv", text)] == answers


def test_whole_ids_exported_as_floats(load):
    assert [task.id for task in load("csv", "id,prompt,answer\n1.0,a,1\n2.0,b,2")] == ["1", "2"]


@pytest.mark.parametrize(
    ("form", "text", "message"),
    [
        ("csv", 'id,prompt,answer\na,"x\ny",1\n\na,z,2', "line 5: .*already used on line 2"),
        ("json", '[\n{"id": 1, "prompt": "x", "answer": 1},\n{"id": 1}]', "line 3: .*no `prompt`"),
        ("yaml", "- prompt: x\n  answer: 1\n- prompt: y", "line 3: .*right answer"),
        ("csv", "prompt;answer\na;1,250", "line 2: .*two ways"),
        ("csv", 'prompt,answer\na,"0,5"', "line 2: .*two ways"),
        ("csv", "prompt,answer\na,1,250", "line 2: .*more cells"),
        ("csv", 'prompt,answer\n"a,1\nb,2', "line 2: .*quotes"),
        ("csv", "prompt,answer\na,#DIV/0!", "line 2: .*not a plain number"),
        ("csv", "prompt,answer\na,1\nb,2\nc,about 3", "line 4: .*not a plain number"),
        ("csv", "prompt,answer,Answer\na,1,2", "line 1: `answer` is given twice"),
        ("csv", "prompt,visable,hidden\na,assert f(1),assert f(2)", "line 2: `visable` may be"),
        ("csv", "prompt,choices,answer\na,red; green,A", r"line 2: .*Put \| between"),
        ("csv", "prompt,visible\na,assert f(1)", "line 2: .*`hidden` asserts"),
        ("csv", "a,1\nb,2", "line 2: no column .*`a`, `1`"),
        ("csv", "prompt,answer\n", "holds no tasks"),
        ("csv", "prompt,choices,answer\na,['x' 'y'],A", "line 2: .*no commas"),
        ("yaml", "- prompt: a\n  answer: {1, 2}", "line 1: .*quotes"),
        ("yaml", "- &a {prompt: a, answer: [*a]}", "line 1: .*over the limit"),
        ("xlsx", "prompt,answer", "cannot be read as a workbook"),
        ("parquet", "prompt,answer", "cannot be read as Parquet"),
        ("jsonl", '{"prompt": "a", "answer": 1}\n{"prompt": "b', "line 2: this is not JSON"),
        ("json", '[{"prompt": "a", "answer": 1},\n', "line 2: this is not JSON"),
        ("jsonl", '{"prompt": "a", "answer": 1, "answer": 2}', "line 1: .*twice"),
        ("jsonl", r'{"prompt": "a\ud83d", "answer": 1}', "line 1: .*half of a character"),
        ("yaml", "- prompt: a\n  answer: 1\n  prompt: b\n  answer: 2", "line 1: .*twice"),
        ("yaml", "- prompt: a: b\n  answer: 1", "line 1: this is not YAML"),
        ("yaml", "- prompt: Who won game #3?\n  answer: 1", "line 1: .*comment"),
        ("yaml", "- prompt: a\n  hidden:\n  - assert f() == {1: 2}", "line 1: `hidden`.*quotes"),
        pytest.param("yaml", "- " * 100_000, "nested too deeply", id="deep yaml"),
        pytest.param("json", '{"a":' * 100_000, "nested too deeply", id="deep json"),
        pytest.param("csv", "prompt,answer\n" + "x" * 1_000_001 + ",1", "1,000,000", id="long"),
        pytest.param("csv", "prompt,answer\n" + "a,1\n" * 100_001, "100,000 tasks", id="many"),
    ],
)
def test_a_bad_file_gets_its_name_line_and_cause(load, form, text, message):
    with pytest.raises(ThinkBudgetError, match=rf"own\.tasks\.{form}.*{message}"):
        load(form, text)


def test_a_missing_or_huge_file_is_refused(tmp_path):
    file = tmp_path / "big.tasks.csv"
    with pytest.raises(ThinkBudgetError, match="Cannot read"):
        task_file(file).load(None)
    with file.open("wb") as stream:
        stream.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(ThinkBudgetError, match="over the limit of 32 MB"):
        task_file(file).load(None)


def test_file_names():
    assert task_file("a/v1.2 help.Tasks.CSV").name == "v1.2 help"
    names = ["a.tasks.yml", "tasks.json", "a.csv", "._a.tasks.csv", "~$a.tasks.csv"]
    assert [name for name in names if is_task_file(Path(name))] == ["a.tasks.yml"]
    with pytest.raises(ThinkBudgetError, match="not a task file"):
        task_file("a.tasks.xls")
