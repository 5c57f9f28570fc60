import ast
from collections import Counter, OrderedDict
from decimal import Decimal
from fractions import Fraction

import pytest
from code_tasks import RIGHT, double_task, fenced
from hypothesis import given
from hypothesis import strategies as st

from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.grading.sandbox.inside.behaviour import canonical
from pytest_thinkbudget.grading.sandbox.inside.inputs import generate

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("a,'[", max_size=3) | st.binary(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.integers(0, 3), inner, max_size=3)
        | st.sets(st.integers(0, 20), max_size=3)
    ),
    max_leaves=8,
)


def behaviour(grader, body):
    verdict = grader.grade(double_task(), fenced(f"def double(x):\n    {body}"))
    assert verdict.visible_pass
    return verdict.behaviour


def test_like_answers_agree_and_a_lucky_one_differs(grader):
    right = behaviour(grader, "return 2 * x")
    assert len(set(right)) == len(right) > 8
    assert None not in right
    assert behaviour(grader, "return x + x + 0.0") == right
    assert behaviour(grader, "import time; time.sleep(0.2); return 2 * x") == right
    assert behaviour(grader, "return x * x") != right


def test_only_a_visible_pass_has_behaviour(grader):
    assert grader.grade(double_task(), "double = abs").behaviour is None
    assert grader.grade(double_task(visible=None), RIGHT).behaviour is None


@pytest.mark.parametrize(
    "trouble",
    [
        "raise ValueError",
        "raise SystemExit",
        "[0 for _ in range(10**9)]",
        "10 ** 10 ** 9",
        "try: [0 for _ in range(10**9)]\n        except: pass",
    ],
)
def test_a_call_in_trouble_leaves_one_gap(grader, trouble):
    right = behaviour(grader, "return 2 * x")
    found = behaviour(grader, f"if x == 3:\n        {trouble}\n    return 2 * x")
    assert [ours for ours, theirs in zip(found, right, strict=True) if ours != theirs] == [None]


@pytest.mark.parametrize(
    "trouble", ["import os; os._exit(1)", "sum(range(10**10))", "double.x = 1"]
)
def test_probing_cannot_change_a_verdict(grader, trouble):
    answer = fenced(f"""
        def double(x):
            if x not in (2, 5):
                {trouble}
            return 0 if x == 5 and vars(double) else 2 * x
    """)
    verdict = grader.grade(double_task(), answer)
    assert verdict.hidden_pass
    assert not verdict.timed_out


def test_hidden_tests_play_no_part_in_what_a_policy_sees(grader):
    answer = fenced("""
        seen = []
        def double(x):
            seen.append(x)
            return 4 * len(seen)
    """)
    hidden_tests = [(), ["assert double(1) == 8"], ["while True: assert double(1)"]]
    tasks = [double_task(hidden=hidden, cpu_seconds=0.3) for hidden in hidden_tests]
    verdicts = [grader.grade(task, answer) for task in tasks]
    assert [verdict.hidden_pass for verdict in verdicts] == [True, True, False]
    assert len({(verdict.visible_pass, verdict.behaviour) for verdict in verdicts}) == 1


def test_signatures_repeat_in_another_sandbox(grader):
    task = double_task(visible="assert set(f({'a', 'b'}, ['xy', 'z'], 1.5)) >= {'a'}", hidden=())
    answer = "def f(a, b, c):\n    b.append(c)\n    return (item for item in [*a, *b])"
    with Grader() as other:
        other.grade(double_task(), RIGHT)
        signature = other.grade(task, answer).behaviour
    assert len(set(signature)) > 8
    assert grader.grade(task, answer).behaviour == signature


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, 1.0),
        (True, 1),
        (0.1 + 0.2, 0.3),
        (2.9999999999999996, 3),
        (1e-17, -0.0),
        (Fraction(1, 2), Decimal("0.5")),
        (complex(2, 0), 2),
        (float("nan"), float("nan")),
        ({0, 8}, frozenset([8, 0])),
        (Counter("ab"), OrderedDict(b=1, a=1)),
        (iter([1, 2]), [1, 2]),
        (object(), object()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_equal_results_have_one_form(one, other):
    assert canonical(one) == canonical(other)


@given(VALUES, VALUES)
def test_forms_are_equal_just_when_values_are(one, other):
    assert (canonical(one) == canonical(other)) == (one == other)
    assert canonical(one) == canonical(ast.literal_eval(repr(one)))


def test_inputs_keep_the_examples_form():
    example = ([1, 3, 4, 8, 9], 5, [[1, 2], [3, 4]], ("pear", 2.5), "0110")
    inputs = generate([example])
    assert len(inputs) == 24
    for numbers, count, rows, record, bits in inputs:
        assert numbers == sorted(numbers)
        assert count == len(numbers)
        assert {len(row) for row in rows} == {2}
        assert list(map(type, record)) == [str, float]
        assert set(bits) <= {"0", "1"}


@pytest.mark.parametrize(
    "value",
    [[], (), "", {}, set(), None, b"a", 1j, 1e999, -5, 10**400, [[[[[1]]]]], [1, "a"], {1: {2}}],
    ids=lambda value: repr(value)[:12],
)
def test_any_literal_gives_inputs_of_its_type(value):
    assert {type(argument) for (argument,) in generate([(value,)])} == {type(value)}
