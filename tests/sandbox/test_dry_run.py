import re

import pytest
from code_tasks import RIGHT, double_task

from pytest_thinkbudget.errors import ThinkBudgetError

CHECK = "assert double(5) == 10"
FUNCTION = f"def test_five():\n    {CHECK}\n"
CANDIDATE = "def check(candidate):\n    assert candidate(5) == 10\n"
CASE = (
    "import unittest\nclass Five(unittest.TestCase):\n"
    "    def test_five(self):\n        self.assertEqual(double(5), 10)\n"
)
SUITE = "unittest.defaultTestLoader.loadTestsFromTestCase(Five)"
GUARD = "if __name__ == '__main__':\n    "
RAISES = "def verify():\n    if double(5) != 10:\n        raise ValueError\n"


@pytest.mark.parametrize("beside", ["", "assert double(0) == 0\n"])
@pytest.mark.parametrize(
    ("test", "advice"),
    [
        (FUNCTION, "`test_five()`"),
        (RAISES, "`verify()`"),
        (f"async {FUNCTION}", "`import asyncio; asyncio.run(test_five())`"),
        (f"async {FUNCTION}test_five()", "`test_five()` never run"),
        (f"{FUNCTION}def main():\n    test_five()", "`main()`"),
        (f"def outer():\n    def inner():\n        {CHECK}\nouter()", "`inner()`"),
        (CANDIDATE, "`check(double)`"),
        ("def test_it(x, y):\n    assert double(x) == y", "`test_it(X, Y)`"),
        (f"class TestIt:\n    def test_it(self):\n        {CHECK}", "`TestIt().METHOD()`"),
        (f"{CASE}{GUARD}unittest.main()", f"`import unittest; {SUITE}.debug()`"),
        (f"{CASE}unittest.main(exit=False)", f"`import unittest; {SUITE}.debug()`"),
        (f"{GUARD}{CHECK}", "does not run as `__main__`"),
        (f"{FUNCTION}{GUARD}test_five()", "does not run as `__main__`"),
        (f"{GUARD}if double(5) != 10: raise ValueError", "does not run as `__main__`"),
        (f"if 1 > 2:\n    {CHECK}", "`if 1 > 2:` never run"),
        (f"for _ in []:\n    {CHECK}", "never run"),
        ("for x in [5]:\n    y = double(x)\n    if x < 0:\n        assert y == 10", "never run"),
        (f"try:\n    {CHECK}\nexcept AssertionError:\n    print('failed')", None),
        (f"{CASE}unittest.TextTestRunner().run({SUITE})", None),
    ],
)
def test_checks_that_cannot_fail_are_refused(grader, test, advice, beside):
    task = double_task(hidden=[beside + test if advice else test])
    with pytest.raises(ThinkBudgetError, match=re.escape(advice or "No answer can fail")):
        grader.compile_asserts(task)
    with pytest.raises(ThinkBudgetError, match="task double would miss a wrong answer"):
        grader.grade(task, RIGHT)


@pytest.mark.parametrize(
    "hidden",
    [
        [f"{FUNCTION}test_five()"],
        [f"{RAISES}verify()"],
        [f"{CANDIDATE}check(double)"],
        [f"{CASE}{SUITE}.debug()"],
        [f"{CASE}assert unittest.TextTestRunner().run({SUITE}).wasSuccessful()"],
        [f"import asyncio\nasync {FUNCTION}asyncio.run(test_five())"],
        [f"{FUNCTION}tests = [test_five]\nfor test in tests:\n    test()"],
        ["def same(a, b):\n    assert a == b", "assert not same(double(5), 10)"],
        [f"def unused(a, b):\n    assert a == b\n{CHECK}"],
        ["if double(5) != 10:\n    raise ValueError"],
        ["if double(5) is None:\n    raise ValueError", CHECK],
        ["try:\n    double(None)\n    assert False\nexcept TypeError:\n    pass"],
        ["try:\n    double(5)\nexcept Exception:\n    assert False", CHECK],
        ["import pytest\nwith pytest.raises(TypeError):\n    double(None)"],
        ["for item in double([1]):\n    assert item == 1"],
        ["y = double(5)\nif isinstance(y, float):\n    assert y.is_integer()\nassert y == 10"],
        [f"bad = 0\ntry:\n    {CHECK}\nexcept AssertionError:\n    bad += 1\nassert not bad"],
    ],
)
def test_checks_that_run_tell_right_from_wrong(grader, hidden):
    task = double_task(visible=None, hidden=hidden)
    assert grader.grade(task, RIGHT).failure is None
    assert not grader.grade(task, "def double(x):\n    return 0").hidden_pass
