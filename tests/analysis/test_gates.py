import pytest
from made_records import run_of, sweep

from pytest_thinkbudget.analysis import parse_gate, summarize
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.run_info import SuiteInfo

RECORDS = sweep({0: 20, 100: 34}) + sweep({0: 40, 100: 40}, suite="sums", visible_pass=None)


def check(text, records=RECORDS, **fields):
    results = summarize(run_of(records, **fields), gates=[parse_gate(text)]).gates
    return all(result.passed for result in results), " ".join(result.line for result in results)


@pytest.mark.parametrize(
    ("text", "passed", "detail"),
    [
        ("fixed:100 accuracy>=0.85", True, "s: 0.85 on 40 tasks"),
        ("fixed:100 accuracy > 85%", False, "NOT MET"),
        ("fixed:off accuracy>=0.7", False, "s: 0.5 on"),
        ("all fixed:0 accuracy>=0.7", True, "0.75 on 80 tasks"),
        ("s escalate:0,100 tokens<=65", True, "65 on"),
        ("s escalate:0,100 false-visible-commit<=0", True, "met"),
        ("escalate:0,100 accuracy>=0", False, "no visible test"),
        ("sums fixed:0 false_visible_commit<=1", False, "was not measured"),
        ("fixed:0 joules_per_correct<=1e9", False, "was not measured"),
        ("fixed:7 accuracy>=0", False, "no records at budget 7"),
        ("summs fixed:0 accuracy>=0", False, "no such suite ran"),
    ],
)
def test_gates(text, passed, detail):
    met, lines = check(text)
    assert met is passed
    assert detail in lines


@pytest.mark.parametrize(
    ("suite", "passed"), [("", False), ("all", False), ("x", False), ("s", True)]
)
def test_a_skipped_suite_fails_each_gate_that_covers_it(suite, passed):
    met, lines = check(f"{suite} fixed:0 accuracy>=0", suites={"x": SuiteInfo(skipped="offline")})
    assert (met, "x was skipped" in lines) == (passed, not passed)


@pytest.mark.parametrize(
    "fields",
    [{"missing_records": None}, {"missing_records": 1}, {"records": RECORDS[1:]}, {"records": []}],
)
def test_an_incomplete_run_meets_no_gate(fields):
    assert not check("fixed:0 accuracy>=0", **fields)[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("accuracy>=0.8", "is not a gate"),
        ("fixed:0 accuracy", "in quotes"),
        ("fixed:0 accuracy>=85", "Write 0.85 or 85%"),
        ("fixed:0 accuracy>=0,85", "is not a gate"),
        ("fixed:0 speed>=1", "is not a figure"),
        ("fixed:0 tokens<5%", "not a share"),
        ("fixd:0 tokens<5", "not a known policy"),
    ],
)
def test_a_bad_gate_is_explained(text, cause):
    with pytest.raises(ThinkBudgetError, match=cause):
        parse_gate(text)
