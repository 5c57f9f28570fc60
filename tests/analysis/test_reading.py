"""Files of records, as they are really saved, and shards of a run."""

import json

import msgspec
import pytest
from made_records import record, sweep, write_records, write_run

from pytest_thinkbudget import codec
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.reading import MAX_LINE_CHARACTERS, load_run, read_records
from pytest_thinkbudget.records.run_info import SuiteInfo

RECORDS = [record("a", answer="é\u2028{}"), record("b", 100, answer="é} x")]
LINES = [codec.encode(each) for each in RECORDS]


def changed(**fields):
    return json.dumps(json.loads(LINES[1]) | fields).encode()


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + b"\r\n".join(LINES) + b"\r\n",
        b"\n" + b"\n \n".join(LINES),
        b"\n".join([*LINES, LINES[0]]),
        LINES[0] + b"\n" + changed(budget="100", tokens=110.0, note="more fields are welcome"),
    ],
    ids=["windows", "blank lines", "repeated line", "data frame"],
)
def test_saved_forms_read_the_same(tmp_path, content):
    (tmp_path / "r.jsonl").write_bytes(content)
    assert read_records(tmp_path / "r.jsonl") == RECORDS


def test_a_last_line_torn_anywhere_is_left_out_aloud(tmp_path):
    path = tmp_path / "r.jsonl"
    for length in range(1, len(LINES[1])):
        path.write_bytes(LINES[0] + b"\n" + LINES[1][:length])
        run = load_run([path])
        assert (run.records, run.torn) == (RECORDS[:1], True)
        assert "line 2, stops in mid-record" in run.notes[0]
    with pytest.warns(UserWarning, match="mid-record"):
        read_records(path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINES[1][:30], "Mend or remove"),
        (b'{"suite": "s"}', "missing required field `task`"),
        (b"[1]", "Expected `object`"),
        (b'{"answer": "\xff"}', "not UTF-8"),
        (changed(budget=-1), "not a thinking budget"),
        (changed(budget="lots"), "not a thinking budget"),
        (changed(tokens=1.5), r"\$.tokens"),
        (changed(tokens=10**30), "`tokens` must be"),
        (changed(think_tokens=999), "`think_tokens` must be"),
        (changed(finish="length"), '"stop", "forced" or "cut_off"'),
        (changed(hidden_pass=None), r"\$.hidden_pass"),
        (changed(joules=0), "null if it was not measured"),
        (changed(joules=float("nan")), "Write null"),
        (changed(task="a", budget=0), "conflicts with an earlier record"),
    ],
)
def test_a_malformed_record_is_named_by_file_line_and_cause(tmp_path, line, cause):
    (tmp_path / "r.jsonl").write_bytes(LINES[0] + b"\n" + line + b"\n")
    with pytest.raises(ThinkBudgetError, match=rf"r\.jsonl, line 2: .*{cause}"):
        read_records(tmp_path / "r.jsonl")


def test_a_line_has_a_limit(tmp_path):
    (tmp_path / "r.jsonl").write_text("{" * (MAX_LINE_CHARACTERS + 1))
    with pytest.raises(ThinkBudgetError, match="limited to 16,000,000 characters"):
        read_records(tmp_path / "r.jsonl")


def test_no_file_and_no_records(tmp_path):
    with pytest.raises(ThinkBudgetError, match="Give a run folder"):
        load_run([tmp_path])
    with pytest.raises(ThinkBudgetError, match="holds no records"):
        load_run([write_records(tmp_path / "r.jsonl", [])])


def test_shards_merge_and_an_overlap_counts_once(tmp_path):
    records = sweep({0: 5}, tasks=10)
    again = [msgspec.structs.replace(each, seconds=9.0) for each in records[4:]]
    first = write_run(tmp_path / "a", records[:6], suites={"s": SuiteInfo(skipped="offline")})
    second = write_run(
        tmp_path / "b",
        again,
        suites={"s": SuiteInfo(task_hashes={"009": "x"})},
        settings=Settings(model="elsewhere.gguf", parallel=2),
        missing_records=2,
    )
    run = load_run([first, second / "records.jsonl"])
    assert [each.key for each in run.records] == [each.key for each in records]
    assert (run.info.missing_records, run.info.suites["s"].skipped) == (2, None)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"model": ModelInfo(name="m", backend="llama.cpp", sha256="2")}, "model.sha256"),
        ({"model": ModelInfo(name="other", backend="vllm")}, "model.name"),
        ({"settings": Settings(temperature=1.0)}, "temperature is None in one and 1.0"),
        ({"suites": {"s": SuiteInfo(task_hashes={"t": "y"})}}, "task 't' of suite 's'"),
        ({"format": 99}, "Upgrade pytest-thinkbudget"),
    ],
)
def test_shards_of_other_settings_are_refused_by_name(tmp_path, fields, cause):
    first = write_run(tmp_path / "a", [record()], suites={"s": SuiteInfo(task_hashes={"t": "x"})})
    with pytest.raises(ThinkBudgetError, match=cause):
        load_run([first, write_run(tmp_path / "b", [record("u")], **fields)])


def test_shards_that_disagree_are_refused(tmp_path):
    shards = [write_run(tmp_path / str(right), [record(right=right)]) for right in (True, False)]
    with pytest.raises(ThinkBudgetError, match="`hidden_pass` differs"):
        load_run(shards)


def test_simulated_and_real_records_do_not_mix(tmp_path):
    real = write_records(tmp_path / "a.jsonl", [record("a")])
    with pytest.raises(ThinkBudgetError, match="SIMULATED"):
        load_run([real, write_records(tmp_path / "b.jsonl", [record("b", simulated=True)])])
