import dataclasses
import functools
import json
import os
import pickle
import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.task import Task, task_hash

COLOURS = ["red", "green", "blue"]


def make(**fields):
    return Task(**{"id": "a", "prompt": "Well?"} | fields)


@pytest.mark.parametrize(
    ("fields", "kind", "answer"),
    [
        ({"answer": 42}, "number", "42"),
        ({"answer": 0}, "number", "0"),
        ({"answer": 0.1 + 0.2}, "number", "0.3"),
        ({"answer": 1e-7}, "number", "1e-07"),
        ({"answer": 6.02e123}, "number", "602" + "0" * 121),
        ({"answer": 123456789012345.25}, "number", "123456789012345"),
        ({"answer": Fraction(3, 4)}, "number", "0.75"),
        ({"answer": "-$1,250.00"}, "number", "-1250"),
        ({"answer": "02134"}, "text", "02134"),
        ({"answer": "Paris"}, "text", "Paris"),
        ({"answer": "3.10", "kind": "text"}, "text", "3.10"),
        ({"answer": r"\pi", "kind": "math"}, "math", r"\pi"),
        ({"choices": COLOURS, "answer": "(b)"}, "choice", "B"),
        ({"choices": COLOURS, "answer": "Blue"}, "choice", "C"),
        ({"choices": [10, 20], "answer": 20}, "choice", "B"),
        ({"visible": "assert f(1) == 1"}, "code", None),
        ({"hidden": "assert f(1) == 1\nassert f(2) == 2"}, "code", None),
        ({"visible": json.loads, "hidden": str.isdigit}, "custom", None),
        ({"visible": str.isdigit, "answer": 3}, "number", "3"),
        ({"kind": "number"}, "number", None),
    ],
)
def test_kind_is_inferred_and_fields_round_trip(fields, kind, answer):
    task = make(**fields)
    assert (task.kind, task.answer) == (kind, answer)
    assert Task(**dataclasses.asdict(task)) == task
    assert hash(pickle.loads(pickle.dumps(task))) == hash(task)


@given(
    prompt=st.text(min_size=1).filter(str.strip),
    fields=st.fixed_dictionaries({"answer": st.integers() | st.floats(-1e150, 1e150)})
    | st.fixed_dictionaries({"answer": st.text("0123456789,./-e% a").filter(str.strip)})
    | st.fixed_dictionaries(
        {"choices": st.lists(st.text().filter(str.strip), min_size=2, max_size=26)},
    ).map(lambda fields: fields | {"answer": "B"}),
)
def test_any_task_survives_json(prompt, fields):
    task = make(prompt=prompt, **fields)
    assert Task(**json.loads(json.dumps(dataclasses.asdict(task)))) == task


async def never_awaited(answer):
    return False


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "nothing says what a right answer is"),
        ({"answer": 1, "prompt": " "}, "`prompt` is empty"),
        ({"answer": 1, "id": "a\x1b[2J"}, "printable"),
        ({"answer": float("nan")}, "finite number"),
        ({"answer": []}, "finite number"),
        ({"answer": "many", "kind": "number"}, "Give a number"),
        ({"answer": 1, "kind": "sum"}, "Give one of"),
        ({"choices": COLOURS}, "no `answer`"),
        ({"choices": COLOURS, "answer": "D"}, "A to C"),
        ({"choices": [2, 1, 5], "answer": 1}, "A to C"),
        ({"choices": "abc", "answer": "A"}, "list of 2 to 26"),
        ({"visible": "assert f(1) =="}, "`visible` is not Python"),
        ({"hidden": ["f(1) == 2"]}, "asserts nothing"),
        ({"hidden": ["raise_to(2, 2) == 4"]}, "asserts nothing"),
        ({"hidden": ["assert (f(1) == 2, 'why')"]}, "always true"),
        ({"hidden": ["assert f(1)"], "answer": 3}, "cannot have an `answer`"),
        ({"visible": "assert f(1)", "hidden": str.isdigit}, "cannot have a function"),
        ({"hidden": lambda answer, gold: True}, "one argument"),
        ({"hidden": never_awaited}, "plain function"),
        ({"hidden": ["assert f(1)"], "cpu_seconds": -1}, "above 0"),
    ],
)
def test_a_bad_task_is_refused_with_the_cause(fields, message):
    with pytest.raises(ThinkBudgetError, match=message):
        make(**fields)


def test_a_test_may_assert_through_a_helper():
    task = make(setup="def same(a, b):\n    assert a == b", hidden=["same(f(1), 2)"])
    assert task.kind == "code"


def test_the_prompt_gains_the_choices_and_the_visible_test_only():
    assert "A. red\nB. green\nC. blue" in make(choices=COLOURS, answer="A").prompt
    assert "A. red" in make(prompt="Is it red, green or blue?", choices=COLOURS, answer="A").prompt
    prompt = make(visible="assert f(1) == 2", hidden=["assert f(7) == 8"]).prompt
    assert "assert f(1) == 2" in prompt
    assert "f(7)" not in prompt


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "Pick: (a) red (b) green (c) blue", "choices": COLOURS, "answer": "A"},
        {"prompt": "Make `assert f(1)==2` pass.", "visible": "assert f(1) == 2"},
        {"prompt": "How many?", "answer": 3},
    ],
)
def test_a_complete_prompt_is_left_alone(fields):
    assert make(**fields).prompt == fields["prompt"]


def equals(expected):
    return lambda answer: answer == expected


def contains(word, answer):
    return word in answer


class Longer:
    def __init__(self, length):
        self.length = length

    def __call__(self, answer):
        return len(answer) > self.length


def test_the_hash_tells_apart_all_that_changes_a_verdict():
    checks = [equals("a"), equals("b"), Longer(1), Longer(2), str.isdigit, str.isalpha]
    checks += [functools.partial(contains, "a"), functools.partial(contains, "b")]
    tasks = [make(hidden=check) for check in checks] + [
        make(answer=1),
        make(answer=2),
        make(answer=1, prompt="Other?"),
        make(answer=1, kind="text"),
        make(hidden=["assert f(1)"]),
        make(hidden=["assert f(1)"], setup="x = 1"),
        make(hidden=["assert f(1)"], cpu_seconds=9),
    ]
    assert len({task_hash(task) for task in tasks}) == len(tasks)
    assert task_hash(make(hidden=equals("a"))) == task_hash(make(hidden=equals("a")))


def test_the_hash_is_the_same_in_another_process(tmp_path):
    script = tmp_path / "hashed.py"
    script.write_text(
        "from pytest_thinkbudget.tasks.task import Task, task_hash\n"
        "def one_of(words, thing): return lambda answer: thing and answer in words\n"
        "check = one_of(set('abcdefgh'), object())\n"
        "print(task_hash(Task(id=1, prompt='?', hidden=check)))\n"
    )
    first, second = (
        subprocess.check_output([sys.executable, script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
