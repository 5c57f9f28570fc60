import json

import pytest
from code_tasks import RIGHT, double_task, fenced
from hypothesis import given
from hypothesis import strategies as st

from pytest_thinkbudget.engine.markers import answer_in_text
from pytest_thinkbudget.grading.code_blocks import code_pieces

WRONG = "def double(x):\n    return x + 1"
SIGNATURE = 'def double(x):\n    """Twice x."""\n'

PASSING = {
    "bare": RIGHT,
    "no language": f"```\n{RIGHT}\n```",
    "tildes": f"~~~python\n{RIGHT}\n~~~",
    "four backticks": f"````py\n{RIGHT}\n````",
    "fence after prose": f"Here: ```python\n{RIGHT}\n```",
    "fence after code": f"```python\n{RIGHT}```\nDone.",
    "one line": "Use ```python double = lambda x: 2 * x``` for that.",
    "unclosed": f"```python\n{RIGHT}",
    "only a closing fence": f"{RIGHT}\n```\nThat's it.",
    "in a list": "1. Write:\n   ```python\n   def double(x):\n       return 2 * x\n   ```",
    "byte order mark and CRLF": "\ufeff" + fenced(RIGHT).replace("\n", "\r\n"),
    "tags": f"<answer>{RIGHT}</answer>",
    "prose around": f"Sure, it's easy:\n\nimport math\nK = 2\n{RIGHT}\n\nIt doubles x (twice).",
    "unfenced decorator": f"So:\nfrom functools import cache\n@cache\n{RIGHT}\nThat is all.",
    "unfenced, with fenced use": f"{RIGHT}\n\nUse:\n```python\nprint(double(input()))\n```",
    "corrected": f"{fenced(WRONG)}\nNo:\n{fenced(RIGHT)}",
    "use afterwards": f"{fenced(RIGHT)}\n{fenced('assert double(1) == 3')}",
    "use that imports it": f"{fenced(RIGHT)}\n{fenced('from solution import double')}",
    "outline afterwards": fenced(RIGHT) + "\n" + fenced("def double(x): ..."),
    "repeat cut off": fenced(RIGHT) + "\n```python\ndef double(x):\n    return (",
    "shell first": f"```bash\npip install x\n```\n{fenced(RIGHT)}",
    "helpers in other blocks": "\n".join(
        map(
            fenced,
            [
                "import operator\nFACTOR = 2",
                "def double(x):\n    return sum([scale(x)])",
                "def scale(x):\n    return operator.mul(FACTOR, x)\nsum = input()",
            ],
        )
    ),
    "fence in a docstring": fenced(
        'def double(x):\n    """\n    ```\n    double(1)\n    ```\n    """\n    return 2 * x'
    ),
    "unindented fence in a string": fenced(WRONG)
    + f"\n```python\nHELP = '''\n```\ndouble(1)\n```\n'''\n{RIGHT}\n```",
    "string left open, then corrected": "\n".join(map(fenced, [WRONG, "NOTE = '''", RIGHT])),
    "future import": fenced("from __future__ import annotations\ndef double(x: No): return 2 * x"),
    "invalid escape": fenced(f'PATTERN = "\\d"\n{RIGHT}'),
    "main guard": fenced(f"{RIGHT}\nif __name__ == '__main__':\n    raise SystemExit"),
    "looping": (fenced(RIGHT) + "\nWait, again:\n") * 20_000,
}
FAILING = {
    "spoiled": (f"{fenced(RIGHT)}\nBetter:\n{fenced(WRONG)}", "AssertionError"),
    "own assert": (fenced(f"{RIGHT}\nassert double(1) == 3"), "AssertionError"),
    "cut off": (f"```python\n{RIGHT}\nassert double(", "SyntaxError"),
    "other name": (fenced("def twice(x):\n    return 2 * x"), "NameError"),
    "prose": ("I can't do that.", "holds no code"),
    "null byte": (fenced(f"{RIGHT}\n\0"), "null bytes"),
    "lone surrogate": (fenced(f"{RIGHT}\n'\ud800'"), "Error"),
    "deep nesting": (fenced(f"{RIGHT}\n{'(' * 100_000}"), "SyntaxError"),
}


@pytest.mark.parametrize("name", PASSING)
def test_the_solution_is_found(grader, name):
    verdict = grader.grade(double_task(), PASSING[name])
    assert verdict.hidden_pass, verdict.failure


@pytest.mark.parametrize("name", FAILING)
def test_code_is_not_repaired(grader, name):
    reply, reason = FAILING[name]
    verdict = grader.grade(double_task(), reply)
    assert (verdict.visible_pass, verdict.hidden_pass) == (False, False)
    assert reason in verdict.failure
    assert verdict.unreadable == (name == "prose")


@pytest.mark.parametrize(
    ("reply", "unreadable"),
    [
        ("Sorry", True),
        ("Answer: 4", True),
        ("Multiply it by two.\n```python\n```", True),
        ("```bash\npip install double\n```", True),
        ("", False),
        ("def double(x) return 2 * x", False),
        ("def twice(x) return 2 * x", False),
        ("print(4)", False),
        (fenced("function double(x) { return 2 * x }"), False),
    ],
)
@pytest.mark.parametrize("visible", [None, "assert double(2) == 4"])
def test_only_text_without_code_is_unreadable(grader, reply, unreadable, visible):
    verdict = grader.grade(double_task(visible=visible), reply)
    assert (verdict.hidden_pass, verdict.unreadable) == (False, unreadable)


HALVE = "def halve(x):\n    return x // 2"


@pytest.mark.parametrize(
    ("blocks", "passes"),
    [
        ([RIGHT, HALVE], True),
        ([HALVE, RIGHT], True),
        ([RIGHT, HALVE, "from solution import halve\nprint(halve(input()))"], True),
        ([RIGHT, "TWO = double(1)\ndef halve(x):\n    return x // TWO"], True),
        ([f"{RIGHT}\nhalve = abs", HALVE], True),
        ([f"{RIGHT}\n{HALVE}", "def halve(x):\n    return x"], False),
    ],
)
def test_the_tests_names_come_from_any_block(grader, blocks, passes):
    task = double_task(hidden=["assert halve(double(5)) == 5"])
    verdict = grader.grade(task, "\n".join(map(fenced, blocks)))
    assert (verdict.visible_pass, verdict.hidden_pass) == (True, passes)


@pytest.mark.parametrize(
    "reply",
    [
        "    return 2 * x",
        "return 2 * x",
        "y = 2 * x\n    return y",
        "    y = 2 * x\n    return y\n\nThat doubles it.",
        "The body:\n```python\n    y = 2 * x\n    return y\n```",
        "```python\ndef twice(y):\n    return 2 * y\nreturn twice(x)\n```",
        RIGHT,
    ],
)
def test_a_body_completes_the_signature(grader, reply):
    verdict = grader.grade(double_task(signature=SIGNATURE, entry_point="double"), reply)
    assert verdict.hidden_pass, verdict.failure


def test_published_reply_cases(grader, shared):
    cases = map(json.loads, (shared / "reply-cases.jsonl").read_text().splitlines())
    code_cases = [case for case in cases if "visible" in case["task"]]
    assert code_cases
    for case in code_cases:
        verdict = grader.grade(double_task(**case["task"]), answer_in_text(case["reply"]).text)
        expected = (case["visible_pass"], case["hidden_pass"])
        assert (verdict.visible_pass, verdict.hidden_pass) == expected, case["fault"]


@pytest.mark.parametrize("unit", ["`", "```a", "```\n", " ", "~", "def f", "'''", "``` ", "\r"])
def test_a_megabyte_of_looping_text_is_read(unit):
    """A quadratic pattern would take hours over this."""
    reply = f"{fenced(RIGHT)}\n```{unit * (1_000_000 // len(unit))}`"
    assert code_pieces(reply).fenced[0] == RIGHT


@given(st.text("ab `~\n\r'\"#<>"), st.text("ab \n'\"#<>:"))
def test_prose_never_changes_a_block(after, before):
    assert RIGHT in code_pieces(f"{before}\n{fenced(RIGHT)}\n{after}").fenced
