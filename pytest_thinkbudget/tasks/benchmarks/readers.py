"""Makes tasks of each benchmark's rows."""

import gzip
import itertools
import json
from typing import Any

from pytest_thinkbudget.kinds.code import CODE_FORM
from pytest_thinkbudget.tasks.benchmarks.docstrings import docstring_asserts
from pytest_thinkbudget.tasks.task import Task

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

# For slow tasks: several times what the reference solution needs.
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


BOXED_FORM = "End your reply with the final answer in \\boxed{}."
MBPP_TEST_SPLIT = range(11, 511)

Row = dict[str, Any]


def mbpp_tasks(data: bytes) -> list[Task]:
    rows = [row for row in json.loads(data) if row["task_id"] in MBPP_TEST_SPLIT]
    return [_mbpp_task("mbpp", row, row["test_list"][1:]) for row in rows]


def mbpp_plus_tasks(data: bytes) -> list[Task]:
    rows = _json_lines(gzip.decompress(data))
    return [_mbpp_task("mbpp_plus", row, [repaired_test(row["test"])]) for row in rows]


def _mbpp_task(suite: str, row: Row, hidden: list[str]) -> Task:
    task_id = f"{row['task_id']:03d}"
    # One test uses `sys`, and counts on the answer to have imported it.
    imports = row["test_imports"] + (["import sys"] if "sys." in row["test_list"][0] else [])
    return Task(
        id=task_id,
        prompt=row["prompt"].strip(),
        visible=row["test_list"][0],
        hidden=hidden,
        setup="\n".join(imports),
        reference=row["code"],
        cpu_seconds=cpu_seconds(suite, task_id),
    )


def humaneval_tasks(data: bytes) -> list[Task]:
    return [_humaneval_task("humaneval", row) for row in _json_lines(gzip.decompress(data))]


def humaneval_plus_tasks(data: bytes) -> list[Task]:
    return [_humaneval_task("humaneval_plus", row) for row in _json_lines(gzip.decompress(data))]


def _humaneval_task(suite: str, row: Row) -> Task:
    task_id = f"{int(row['task_id'].rpartition('/')[2]):03d}"
    code, function = row["prompt"], row["entry_point"]
    start = code.rindex(f"def {function}(")
    examples = docstring_asserts(code[start:])
    return Task(
        id=task_id,
        prompt=f"Complete this Python function.\n\n```python\n{code.strip()}\n```\n\n{CODE_FORM}",
        visible=[example for example in examples if example not in UNSOUND_EXAMPLES],
        hidden=[f"{repaired_test(row['test'])}\n\ncheck({function})"],
        preamble=code[:start],
        signature=code[start:],
        entry_point=function,
        reference=code + row["canonical_solution"],
        cpu_seconds=cpu_seconds(suite, task_id),
    )


def gsm8k_tasks(data: bytes) -> list[Task]:
    return [
        _boxed_task(f"{position:04d}", row["question"], "number", row["answer"].split("####")[1])
        for position, row in enumerate(_json_lines(data))
    ]


def math500_tasks(data: bytes) -> list[Task]:
    rows = enumerate(_json_lines(data))
    return [_boxed_task(f"{at:03d}", row["problem"], "math", row["answer"]) for at, row in rows]


def _boxed_task(task_id: str, question: str, kind: str, answer: str) -> Task:
    return Task(id=task_id, prompt=f"{question.strip()}\n\n{BOXED_FORM}", kind=kind, answer=answer)


def mmlu_pro_tasks(data: bytes) -> list[Task]:
    """One task of each subject in turn, since the file keeps a subject's tasks together."""
    from pytest_thinkbudget.tasks.files.parquet_rows import parquet_rows

    rows: list[Row] = [row.values for row in parquet_rows(data)]
    subjects: dict[str, list[Task]] = {}
    for row in rows:
        task = Task(
            id=f"{int(row['question_id']):05d}",
            prompt=row["question"].strip(),
            choices=row["options"],
            answer=f"({row['answer']})",  # and not `answer_index`, which is wrong in one row
        )
        subjects.setdefault(row["category"], []).append(task)
    return [task for turn in itertools.zip_longest(*subjects.values()) for task in turn if task]


def _json_lines(data: bytes) -> list[Row]:
    return [json.loads(line) for line in data.splitlines() if line.strip()]
