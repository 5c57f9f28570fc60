"""JSON is compared by value, and a schema is its visible test."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple
from verdicts import grade

from pytest_thinkbudget import Task, ThinkBudgetError

SCHEMA = {
    "type": "object",
    "required": ["n"],
    "properties": {"n": {"$ref": "#/$defs/count"}},
    "$defs": {"count": {"type": "integer"}},
}
TASK = Task(id=1, prompt="How many?", schema=SCHEMA, answer={"n": 1, "of": ["a", "b"]})
RIGHT = '{"of": ["a", "b"], "n": 1.0}'
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(1e-9, 1e20) | st.text('a"\\`{]\né'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a"}'), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("reply", "visible", "hidden", "unreadable"),
    [
        (RIGHT, True, True, False),
        (f"Here it is: {RIGHT} (see [1]).", True, True, False),
        (f'Not {{"n": 2}}, but\n```json\n{RIGHT}\n```\nUse x["n"].', True, True, False),
        (f"```json {RIGHT}```", True, True, False),
        (f'{RIGHT} No, wait: {{"n": 2}}', False, False, True),
        ('{"n": 1, "of": ["b", "a"]}', True, False, False),
        ('{"n": true, "of": ["a", "b"]}', False, False, False),
        (f'{{"result": {RIGHT}, "more": ', False, False, True),
        ('{"n": 2, "n": 1, "of": ["a", "b"]}', False, False, True),
        ("{'n': 1, 'of': ['a', 'b']}", False, False, True),
        ('{"n": NaN}', False, False, True),
        ("One of them.", False, False, True),
        pytest.param("[" * 100_000, False, False, True, id="deep"),
        ("", False, False, False),
    ],
)
def test_verdicts(reply, visible, hidden, unreadable):
    verdict = grade(TASK, reply)
    assert (verdict.visible_pass, verdict.hidden_pass) == (visible, hidden)
    assert verdict.unreadable == unreadable


@given(st.lists(VALUES, max_size=3), st.sampled_from(["{}", "So: {} Bye.", "```\n{}\n```"]))
def test_any_value_is_read_back_and_the_stub_can_solve_and_fail_it(value, form):
    task = Task(id=1, prompt="?", answer=value, schema={"type": "array"})
    assert Task(**vars(task)) == task
    assert grade(task, form.format(json.dumps(value, indent=1))).hidden_pass
    right, wrong, _ = astuple(task.script())
    assert [grade(task, each).hidden_pass for each in (right, *wrong)] == [True] + [False] * 3


def test_the_model_sees_the_schema_and_the_stub_can_pass_it_alone():
    assert json.dumps(SCHEMA) in TASK.prompt
    verdict = grade(TASK, astuple(TASK.script())[2])
    assert (verdict.visible_pass, verdict.hidden_pass) == (True, False)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"schema": {"items": {"$ref": "other.json"}}}, "nothing is fetched"),
        ({"schema": {"$ref": "#/$defs/absent"}}, "has no part"),
        ({"schema": {"$ref": "#"}}, "without end"),
        ({"schema": {"type": "list"}}, "not a JSON Schema"),
        ({"schema": {"n": "integer"}}, "tests nothing"),
        ({"schema": {"type": "array"}}, "does not fit"),
        ({"schema": SCHEMA, "kind": "text", "answer": "a"}, "cannot have a `schema`"),
        ({"kind": "json", "answer": "{n: 1}"}, "not JSON"),
    ],
)
def test_a_bad_task_is_refused(fields, message):
    with pytest.raises(ThinkBudgetError, match=message):
        Task(**{"id": 1, "prompt": "?", "answer": {"n": 1}} | fields)


@pytest.mark.parametrize("accepted", [["Pune", "Poona"], [3, "4.5"], [r"\pi", "2"]])
def test_each_accepted_answer_passes(accepted):
    task = Task(id=1, prompt="?", answer=accepted)
    verdicts = [grade(task, f"Answer: {each}").hidden_pass for each in [*accepted, 9]]
    assert verdicts == [True, True, False]
    assert Task(**vars(task)) == task
