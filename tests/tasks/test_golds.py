"""A task's kind follows from the way its gold answer is written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from verdicts import grade

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.task import Task


def make(answer, prompt="Well?", **fields):
    return Task(id="a", prompt=prompt, answer=answer, **fields)


@pytest.mark.parametrize(
    ("written", "kind", "answer"),
    [
        ("Five crates of 250 make <<5*250=1250>>1250.\n#### 1,250", "number", "1250"),
        ("It rains.\n#### yes", "text", "yes"),
        (r"Halve it, for $\boxed{\frac{\pi}{2}}$.", "math", r"\frac{\pi}{2}"),
        (r"So there are $\boxed{12}$ ways.", "number", "12"),
        (r"The roots are $\boxed{-1}$ and $\boxed{4}$.", "math", "-1, 4"),
    ],
)
def test_a_worked_solution_gives_its_final_answer(written, kind, answer):
    assert (make(written).kind, make(written).answer) == (kind, answer)
    assert make(written, kind="text").answer == written


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        (r"5\sqrt{3}", r"\sqrt{75}", "5"),
        (r"$7\sqrt{2}$", r"\sqrt{98}", "7"),
        (r"\(y^{2}-4\)", "(y-2)(y+2)", "y^2+4"),
        ("3n - 1", "-1+3n", "3n"),
        ("9π", r"9\pi", "9"),
        ("2^10", "1024", "210"),
        ("(3, -1)", "(3,-1)", "(-1,3)"),
    ],
)
def test_a_formula_is_compared_as_one(gold, right, wrong):
    verdicts = [grade(make(gold), rf"\boxed{{{reply}}}") for reply in (right, wrong)]
    assert [verdict.hidden_pass for verdict in verdicts] == [True, False]


@pytest.mark.parametrize(
    "gold",
    [
        *("C++", "A+", "B-52", "3-1", "2031-05-06", "n/a", "4:30", "3.10.2", "AC/DC", "e-mail"),
        *(r"C:\pi\notes", r"\d+", "^a+$", "3, 1, 2", "[1, 2]", "O(n^2)", "x-ray", "$5 or $6", "B"),
    ],
)
def test_other_signs_do_not_make_a_formula(gold):
    assert make(gold).kind == "text"


@pytest.mark.parametrize("gold", ["B", "(B)", "b."])
@pytest.mark.parametrize(
    "prompt",
    [
        "Which floats?\nOptions:\n(A) iron\n(B) cork\n(C) lead\nBe brief.",
        "Which floats? A) iron B) cork C) lead",
        "Q: Which floats?\na. iron\nb. cork\nc. lead\nA:",
    ],
)
def test_a_letter_is_a_choice_among_the_options_in_the_prompt(prompt, gold):
    task = make(gold, prompt)
    assert (task.choices, task.answer, task.prompt) == (("iron", "cork", "lead"), "B", prompt)
    assert grade(task, "The answer is (B) cork.").hidden_pass
    assert make("F", prompt).kind == "text"


PIECES = [*"AB(). \n1x^{}$", "#### ", r"\boxed{", r"\pi", "(A) ", "(B) "]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@given(answer=TEXTS | st.just("B"), prompt=TEXTS)
def test_a_task_built_from_its_own_fields_is_equal(answer, prompt):
    try:
        task = make(answer, f"Which? {prompt}")
    except ThinkBudgetError:
        task = make("B", "Which? (A) x (B) y")
    assert Task(**vars(task)) == task
