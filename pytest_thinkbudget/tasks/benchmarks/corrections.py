"""Where the published files cannot be taken at their word."""

# Examples in HumanEval's docstrings that a right answer can fail. The tests of this package run
# every example against its reference solution, so that loading a suite need not run any code.
UNSOUND_EXAMPLES = frozenset(
    {
        "assert median([-10, 4, 6, 1000, 10, 20]) == 15.0",
        "assert sort_array([1, 5, 2, 3, 4]) == [1, 2, 3, 4, 5]",
        "assert sort_array([-2, -3, -4, -5, -6]) == [-6, -5, -4, -3, -2]",
        "assert sort_array([1, 0, 2, 3, 4]) == [0, 1, 2, 3, 4]",
        "assert tri(1) == 3",
        "assert tri(2) == 2",
        "assert tri(4) == 3",
        "assert bf('Earth', 'Mercury') == 'Venus'",
        # The reference passes this one, but the task allows any of the three roots.
        "assert round(find_zero([-6, 11, -6, 1]), 2) == 1.0",
    }
)

_PLUS_CPU_SECONDS = 15  # these suites run about a hundred times as many tests

# Several times what the reference solution needs.
_CPU_SECONDS = {
    "mbpp": {"123": 30},
    "mbpp_plus": {"123": 30, "271": 45, "392": 45, "599": 150, "603": 30},
    "humaneval_plus": {"015": 60, "083": 30, "139": 75},
}

_REPAIRS = {
    # MBPP+ 737, 787 and 794 work out the verdict and never assert it, so any answer would pass.
    "        exact_match = exp == (out is not None)\n\n": (
        "        exact_match = exp == (out is not None)\n    assert exact_match\n\n"
    ),
    # One input of MBPP+ 255 has a result of over 1 GiB, and the test holds two copies of it.
    "[['Dog', 'Cat', 'CatBird', 'Bird', 'Fish'], 77], ": "",
    # HumanEval+ 32 unpacks the root in place of the arguments, so every answer would fail.
    "assert _poly(*candidate(*inp), inp) <= 0.0001": (
        "assert abs(_poly(*inp, candidate(*inp))) <= 0.0001"
    ),
}


def cpu_seconds(suite: str, task_id: str) -> float | None:
    usual = _PLUS_CPU_SECONDS if suite.endswith("_plus") else None
    return _CPU_SECONDS.get(suite, {}).get(task_id, usual)


def repaired_test(test: str) -> str:
    for published, repaired in _REPAIRS.items():
        test = test.replace(published, repaired)
    return test
