"""The public benchmarks, each pinned to one published file."""

import hashlib
import zlib
from collections.abc import Callable
from pathlib import Path

from pytest_thinkbudget.defaults import BENCHMARK_TASKS
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.benchmarks import readers
from pytest_thinkbudget.tasks.benchmarks.sources import Source, read_source
from pytest_thinkbudget.tasks.suite import LoadedSuite, Suite, check_ids
from pytest_thinkbudget.tasks.task import Task

_GITHUB = "https://raw.githubusercontent.com"
_HUB = "https://huggingface.co/datasets"

# What the decoders and the readers raise on a file that is cut short or is another file.
_DAMAGE = (
    ThinkBudgetError, ValueError, LookupError, TypeError, AttributeError, EOFError, OSError,
    RecursionError, SyntaxError, zlib.error,
)  # fmt: skip


def benchmark(name: str, read_tasks: Callable[[bytes], list[Task]], source: Source) -> Suite:
    def load(
        data_folder: Path | None, fields: object = None, encoding: object = None
    ) -> LoadedSuite:
        data = read_source(source, data_folder)
        try:
            if not (tasks := read_tasks(data)):
                raise ValueError("it holds no tasks")
            check_ids(tasks)
        except _DAMAGE as error:
            cause = f"no field {error}" if isinstance(error, KeyError) else str(error)[:200]
            raise ThinkBudgetError(
                f"{(data_folder or Path()) / source.file_name} is damaged, or is not {name}'s "
                f"file ({cause}). Replace it with {source.url}"
            ) from None
        digest = hashlib.sha256(data).hexdigest()
        return LoadedSuite(tasks, digest, is_pinned=digest == source.sha256)

    return Suite(name, load, BENCHMARK_TASKS)


mbpp = benchmark(
    "mbpp",
    readers.mbpp_tasks,
    Source(
        "sanitized-mbpp.json",
        f"{_GITHUB}/google-research/google-research/f46ca8374b4cddef97ca4208ad986049d74d296a"
        "/mbpp/sanitized-mbpp.json",
        "ca95deaa9a01ef0a6f439f88bcf0dd3db3563d22f22aad6cae04ebb9a8d8c8e9",
    ),
)
humaneval = benchmark(
    "humaneval",
    readers.humaneval_tasks,
    Source(
        "HumanEval.jsonl.gz",
        f"{_GITHUB}/openai/human-eval/6d43fb980f9fee3c892a914eda09951f772ad10d"
        "/data/HumanEval.jsonl.gz",
        "b796127e635a67f93fb35c04f4cb03cf06f38c8072ee7cee8833d7bee06979ef",
    ),
)
gsm8k = benchmark(
    "gsm8k",
    readers.gsm8k_tasks,
    Source(
        "gsm8k-test.jsonl",
        f"{_GITHUB}/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c"
        "/grade_school_math/data/test.jsonl",
        "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
    ),
)
mmlu_pro = benchmark(
    "mmlu_pro",
    readers.mmlu_pro_tasks,
    Source(
        "mmlu-pro-test.parquet",
        f"{_HUB}/TIGER-Lab/MMLU-Pro/resolve/b189ec765aa7ed75c8acfea42df31fdae71f97be"
        "/data/test-00000-of-00001.parquet",
        "0e24a191921c2f453518a537a8b2117bd137e7714d4ef1565e9ba06c1ecb9ad8",
    ),
)
mbpp_plus = benchmark(
    "mbpp_plus",
    readers.mbpp_plus_tasks,
    Source(
        "MbppPlus-OriginFmt.jsonl.gz",
        f"{_GITHUB}/evalplus/mbppplus_release/64fc4195b858a17cdfdb3324f0baf37939144e14"
        "/MbppPlus-OriginFmt.jsonl.gz",
        "7a5aec547b134fa297ee6c45f829298aa3f58de02547b8d8a5c3d85d9cb10efc",
    ),
)
humaneval_plus = benchmark(
    "humaneval_plus",
    readers.humaneval_plus_tasks,
    Source(
        "HumanEvalPlus-OriginFmt.jsonl.gz",
        f"{_GITHUB}/evalplus/humanevalplus_release/200defce9e3429d28ca215b6dd061c0f7f31c18b"
        "/HumanEvalPlus-OriginFmt.jsonl.gz",
        "daa7661c8189924068069b0872a440b491edb60f8bdf431d5957adc88d18bae5",
    ),
)
math500 = benchmark(
    "math500",
    readers.math500_tasks,
    Source(
        "math500-test.jsonl",
        f"{_HUB}/HuggingFaceH4/MATH-500/resolve/6e4ed1a2a79af7d8630a6b768ec859cb5af4d3be"
        "/test.jsonl",
        "35dc41080a3680858b27fa7e0533d2d547825316fc5dafe5d316f4ccc5a06132",
    ),
)
