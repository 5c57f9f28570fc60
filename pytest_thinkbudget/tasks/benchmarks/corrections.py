"""Where the published files cannot be taken at their word."""

UNSOUND_EXAMPLES: frozenset[str] = frozenset()
CPU_SECONDS: dict[str, dict[str, float]] = {
    "mbpp": {},
    "mbpp_plus": {},
    "humaneval": {},
    "humaneval_plus": {},
}


_REPAIRS = {
    # MBPP+ 737, 787 and 794 work out the verdict and never assert it, so any answer would pass.
    "        exact_match = exp == (out is not None)\n\n": (
        "        exact_match = exp == (out is not None)\n    assert exact_match\n\n"
    ),
    # HumanEval+ 32 unpacks the root in place of the arguments, so every answer would fail.
    "assert _poly(*candidate(*inp), inp) <= 0.0001": (
        "assert abs(_poly(*inp, candidate(*inp))) <= 0.0001"
    ),
}


def repaired_test(test: str) -> str:
    for published, repaired in _REPAIRS.items():
        test = test.replace(published, repaired)
    return test
