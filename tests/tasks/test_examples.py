import pytest

from pytest_thinkbudget.kinds.asserts import called_function, example_arguments
from pytest_thinkbudget.tasks.benchmarks.docstrings import docstring_asserts
from pytest_thinkbudget.tasks.task import Task


@pytest.mark.parametrize(
    ("visible", "function", "arguments"),
    [
        ("assert f(1, 'a') == 2", "f", [(1, "a")]),
        ("assert set(f([1], (2,))) == set((4, 5))", "f", [([1], (2,))]),
        ("assert math.isclose(area(-1.5), 2, rel_tol=0.1)", "area", [(-1.5,)]),
        ("assert isclose(area(3), 2)", "area", [(3,)]),
        ("assert sum(10, 15) == 6", "sum", [(10, 15)]),
        ("assert set(filter([1])) == set([2])", "filter", [([1],)]),
        ("assert not even(1)\nassert even(2)", "even", [(1,), (2,)]),
        ("assert depth(Node(1, Node(2))) == 2", "depth", []),
        ("assert tally('aa') == Counter('aa')", "tally", [("aa",)]),
        ("assert f(open('x').read()) == 1", "f", []),
        ("assert f(1, by=2) == 1", "f", []),
        ("assert LIMIT == 3", None, []),
    ],
)
def test_the_function_and_its_arguments_are_found(visible, function, arguments):
    task = Task(
        id=1, prompt="?", visible=visible, setup="from math import isclose\nclass Node: ..."
    )
    assert called_function([task.visible], task.preamble, task.setup) == function
    assert example_arguments(task.visible, function) == arguments


def test_hidden_tests_name_the_function_but_give_no_arguments():
    task = Task(id=1, prompt="?", hidden=["assert f(1) == 2"])
    assert called_function(task.hidden) == "f"


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (">>> f([1,\n    2])\n    'a'", "f([1, 2]) == 'a'"),
        (">>> f(1) # why\n    2", "f(1) == 2"),
        (">>> f([])\n", "f([]) == None"),
        ("f(')') ➞ (1, 2)", "f(')') == (1, 2)"),
        ("f(1) => true", "f(1) == True"),
        ("f(1) should return -16.", "f(1) == -16"),
        ('f(1)   # returns "x"', "f(1) == 'x'"),
        ("f(19) ->19 - 5 - 6 = 8", "f(19) == 8"),
        ("f(abc) => False", "f('abc') == False"),
        ('For n = "AB" the output should be 1.', "f('AB') == 1"),
        ("Input: n = [4, 2]\n    Output: [2]", "f([4, 2]) == [2]"),
        ("Input: 3\n    Output: (1, 2)", "f(3) == (1, 2)"),
        ("f(n) = f(n - 1) + 2", None),
        ("f(3) = 1 + n", None),
        ("f(1, 2) == 3", None),
    ],
)
def test_docstring_notations(example, expected):
    found = docstring_asserts(f'def f(n):\n    """Does a thing.\n    {example}\n    """\n')
    assert found == ([f"assert {expected}"] if expected else [])
