from datetime import date, timedelta
from fractions import Fraction
from itertools import pairwise, permutations, product
from pathlib import Path

import pytest
from msgspec.structs import astuple

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.tasks.files import task_file
from pytest_thinkbudget.tasks.scaffold import write_starter_project
from pytest_thinkbudget.tasks.task import Task

ROOT = Path(__file__).parents[2]
STARTER = {
    task.id: task for task in task_file(ROOT / "fixtures/starter.tasks.yaml").load(None).tasks
}


@pytest.fixture(scope="module")
def grader():
    with Grader() as grader:
        yield grader


def climbs(stair):
    if stair >= 12 or stair == 6:
        return int(stair == 12)
    return sum(climbs(stair + move) for move in (1, 2, 3))


def test_the_numbers_are_right():
    computed = {
        "pencils": 12 * 7 - 59,
        "frost": 4 - 1.5 * 6,
        "two-discounts": 240 * 0.75 * 0.85,
        "fence-posts": 2 * (84 + 36) / 4,
        "print-run": 350 + 500 * 1.2 + 1500 * 0.8,
        "round-trip": 2 / (1 / 10 + 1 / 40),
        "leaky-tank": 1 / (1 / 6 + 1 / 4 - 1 / 12),
        "three-coins": sum(sum(coins) >= 3 for coins in product((0, 1), repeat=4)) / 16,
        "sevens": sum(str(page).count("7") for page in range(1, 781)),
        "egg-trays": sum(n for n in range(500, 1001) if (n % 7, n % 8, n % 9) == (3, 5, 1)),
        "last-digits": pow(7, 222, 1000),
        "stairs": climbs(0),
        "digit-sum": sum(sum(map(int, str(n))) == 20 for n in range(1, 10_000)),
        "seating": sum(
            all(max(two) > 2 for two in pairwise(row)) for row in permutations(range(7))
        ),
    }
    gold = {task.id: float(task.answer) for task in STARTER.values() if task.kind == "number"}
    assert gold == pytest.approx(computed)


def test_the_choices_are_right():
    rows = [[0] * 2] * 3
    rows[0][1] = 5
    events = {
        "The sum is 10 or 11": lambda dice: sum(dice) in (10, 11),
        "All three dice differ and none shows 6": lambda dice: len(set(dice) - {6}) == 3,
        "Exactly two dice show 6": lambda dice: dice.count(6) == 2,
        "The product is odd": lambda dice: all(die % 2 for die in dice),
        "The largest number shown is 5": lambda dice: max(dice) == 5,
    }
    rolls = list(product(range(1, 7), repeat=3))
    [prime] = [n for n in (91, 119, 133, 151) if all(n % k for k in range(2, n))]
    [box] = [
        key
        for key in ("red", "blue", "green", "white")
        if [key == "blue", key == "white", key != "green", key != "white"].count(True) == 1
    ]
    cubes = product(range(5), repeat=3)
    computed = {
        "largest-fraction": max(STARTER["largest-fraction"].choices, key=Fraction),
        "which-prime": prime,
        "binary": 0b101101,
        "weekday": f"{date.fromisocalendar(2000, 1, 2) + timedelta(1000):%A}",
        "slice": "thinking"[-2:1:-2],
        "shared-rows": sum(map(sum, rows)),
        "floor-division": -17 // 5 + -17 % 5,
        "clock-angle": f"{40 * 6 - (4 * 30 + 40 // 2)} degrees",
        "painted-cube": sum(cube.count(0) + cube.count(4) == 2 for cube in cubes),
        "faulty-parts": Fraction(1 * 90, 1 * 90 + 99 * 10),
        "four-boxes": f"the {box} box",
        "dice-sum": max(events, key=lambda event: sum(map(events[event], rolls))),
    }
    choices = [task for task in STARTER.values() if task.kind == "choice"]
    gold = {task.id: task.choices[ord(task.answer) - ord("A")] for task in choices}
    assert gold == {name: str(value) for name, value in computed.items()}


OWN_TASKS = [
    Task(id="text", prompt="?", answer="The answer: it is blue"),
    Task(id="tiny", prompt="?", answer=-1e-9, reference="Handbook, page 4"),
    Task(id="math", prompt="?", answer="7919", kind="math"),
    Task(id="custom", prompt="?", hidden=str.isdigit, reference="12"),
    Task(
        id="no-reference",
        prompt="?",
        visible="assert f([1], by=2) == {1: 2}",
        hidden=[
            "assert not f(0)",
            "assert f(ONE)",
            "assert set(f('ab')) == set('ab')",
            "assert math.isclose(f(2.0), 1.4142, rel_tol=1e-3)",
            "assert abs(f(3.0) - 1.7) < 0.1",
            "assert None is f()",
        ],
        setup="import math\nONE = 1",
    ),
]


@pytest.mark.parametrize("task", [*STARTER.values(), *OWN_TASKS], ids=lambda task: task.id)
def test_simulated_answers_get_the_verdicts_they_stand_for(task, grader):
    right, wrong, visible_only = astuple(task.script())
    assert grader.grade(task, right).failure is None
    assert len(set(wrong)) == 3
    assert not any(grader.grade(task, answer).hidden_pass for answer in wrong)
    if task.kind == "code":
        verdict = grader.grade(task, visible_only)
        assert (verdict.visible_pass, verdict.hidden_pass) == (True, False)


def test_init_writes_the_suites_and_keeps_a_users_changes(tmp_path):
    written = write_starter_project(tmp_path)
    assert len(written) == 9
    assert all(f.read_bytes() == (ROOT / f.relative_to(tmp_path)).read_bytes() for f in written)
    changed, removed = written[:2]
    changed.write_text("mine")
    removed.unlink()
    assert write_starter_project(tmp_path) == [removed]
    assert changed.read_text() == "mine"


def test_init_names_what_is_in_its_way(tmp_path):
    (tmp_path / "suites").write_text("a file")
    with pytest.raises(ThinkBudgetError, match=r"Cannot write .*suites"):
        write_starter_project(tmp_path)
