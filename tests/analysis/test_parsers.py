"""Any spec, gate or line of records is either understood or refused with a message."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_records import record, sweep

from pytest_thinkbudget import codec
from pytest_thinkbudget.analysis import parse_gate, summarize
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.records.reading import load_run
from pytest_thinkbudget.records.record import Record
from pytest_thinkbudget.reports import terminal_lines

NAMES = ["fixed", "escalate", "continue", "fallback", "agree", "converge", "confident", "oracle"]
pieces = st.sampled_from(
    ["0", "256", "1024", "off", "unlimited", ",", ",", "/", " ", "-", ":", "²"]
)
specs = st.builds("{}:{}".format, st.sampled_from(NAMES), st.lists(pieces, max_size=7).map("".join))
values = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.just([None]))


@given(specs | st.text())
def test_a_spec_that_parses_has_a_settled_spelling(text):
    try:
        policy = parse_policy(text)
    except ThinkBudgetError:
        return
    assert parse_policy(policy.spec) == policy


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("escalte:0,1", "not a known policy"),
        ("fixed", "names no budget"),
        ("fixed:1,024", "thousands separator"),
        ("fixed:0,256", "one budget"),
        ("fallback:unlimited", "one number of tokens"),
        ("continue:512,256", "smallest first"),
        ("converge:256,256", "none can repeat"),
        ("agree:0/1024", "two or more drafts"),
        ("confident:0,1@absent.json", "cannot be read"),
        ("converge:256", "at least 2 budgets"),
    ],
)
def test_a_bad_spec_is_explained(spec, cause):
    with pytest.raises(ThinkBudgetError, match=cause):
        parse_policy(spec)


@given(
    st.sampled_from([None, "mbpp", "my tasks"]),
    st.sampled_from(["fixed:0", "escalate:0,1024", "agree:0,0/256"]),
    st.sampled_from([">=", "<=", ">", "<"]),
    st.floats(0, 1e9),
    st.sampled_from(["", " ", "\t "]),
)
def test_a_gate_reads_back(suite, spec, operator, bound, gap):
    gate = parse_gate(f"{suite or ''} {spec} tokens{gap}{operator}{gap}{bound:.3f}")
    assert (gate.suite, gate.spec, gate.operator) == (suite, spec, operator)
    assert gate.bound == round(bound, 3)


@given(specs | st.text(), st.text(" <>=%.019e-"))
def test_any_other_gate_is_understood_or_refused(policy, rest):
    with contextlib.suppress(ThinkBudgetError):
        assert 0 <= parse_gate(f"{policy} accuracy{rest}").bound <= 1


@given(st.dictionaries(st.sampled_from(Record.__struct_fields__), values, max_size=2), st.binary())
def test_any_record_is_reported_or_refused_by_line(tmp_path_factory, fields, tail):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    lines = [
        json.loads(codec.encode(each)) for each in [*sweep({0: 1, 100: 2}, 3), record("x", 100)]
    ]
    lines.append(json.loads(codec.encode(record("x"))) | fields)
    for ending in (b"", tail):
        path.write_bytes("\n".join(map(json.dumps, lines)).encode() + ending)
        try:
            shown = terminal_lines(summarize(load_run([path])))
        except ThinkBudgetError as error:
            shown = [str(error)] if "any.jsonl, line " in str(error) else []
        assert shown
