"""Reads runs and recordings, and refuses what cannot be trusted."""

import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pytest_thinkbudget import codec
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.records.record import GradedProbe, Record, RecordKey
from pytest_thinkbudget.records.run_info import ALL, FIRST, FORMAT_VERSION, RunInfo
from pytest_thinkbudget.records.shards import add_record, merge_infos

INFO_NAME = "run.json"
RECORDS_NAME = "records.jsonl"

MAX_LINE_CHARACTERS = 16_000_000
MAX_AMOUNT = 10**12  # of tokens, joules or seconds in one record
MAX_SAMPLES = 10_000

_DECODER = codec.decoder(Record)
_REMEDY = (
    'Mend or remove that line. A record is one JSON object on one line, such as {"suite": "mbpp", '
    '"task": "011", "budget": 0, "tokens": 244, "finish": "stop", "hidden_pass": true}.'
)


@dataclass
class Run:
    records: list[Record]
    info: RunInfo | None = None
    folders: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    torn: bool = False  # a file ended in the middle of a record


def load_run(paths: Iterable[Path | str]) -> Run:
    """One run, from run folders or files of records. Several are shards, and are merged."""
    sources = list(dict.fromkeys(map(Path, paths)))
    run = Run([])
    infos: dict[Path, RunInfo] = {}
    files = [path / RECORDS_NAME if path.is_dir() else path for path in sources]
    for file in files:
        if file.name == RECORDS_NAME and file.with_name(INFO_NAME).is_file():
            infos[file.parent] = read_run_info(file.with_name(INFO_NAME))
    run.folders = list(infos)
    run.info = merge_infos(infos, run.notes) if infos else None

    torn: list[str] = []
    records: dict[RecordKey, Record] = {}
    for file in files:
        _read_into(records, file, torn)
    run.records, run.torn = list(records.values()), bool(torn)
    run.notes += torn
    if not records and not infos:
        names = ", ".join(map(str, sources))
        raise ThinkBudgetError(f"{names} holds no records. Give a run folder or its records.jsonl.")
    if len(files) > 1 and len({record.simulated for record in run.records}) > 1:
        raise ThinkBudgetError(
            "Some of these records are SIMULATED and some are a real model's. "
            "Report them separately, or use `pytest-thinkbudget compare`."
        )
    if len(files) > max(1, len(infos)):
        run.notes.append(
            "Some of the merged files have no run.json, so their settings could not be compared."
        )
    return run


class _GateResult(msgspec.Struct):
    gate: str


class _Summary(msgspec.Struct):
    gates: list[_GateResult] = []


def stored_gates(run: Run) -> list[str]:
    """Where run.json does not have them, only the run's summary does."""
    gates = []
    for folder in run.folders:
        own = read_run_info(folder / INFO_NAME).gates
        if own is None:
            with contextlib.suppress(OSError, msgspec.DecodeError):
                summary = msgspec.json.decode((folder / "summary.json").read_bytes(), type=_Summary)
                own = [result.gate for result in summary.gates]
        gates += own or []
    return list(dict.fromkeys(gates))


def read_records(path: Path | str, notes: list[str] | None = None) -> list[Record]:
    """A file's records, each once. A torn last line is told in `notes`, or else as a warning."""
    torn = [] if notes is None else notes
    records: dict[RecordKey, Record] = {}
    _read_into(records, Path(path), torn)
    if notes is None and torn:
        warnings.warn(torn[0], stacklevel=2)
    return list(records.values())


class _Versioned(msgspec.Struct):
    format: int = FORMAT_VERSION


def read_run_info(path: Path) -> RunInfo:
    try:
        text = path.read_text(encoding="utf-8-sig")
        version = msgspec.json.decode(text, type=_Versioned).format
        if version > FORMAT_VERSION:
            raise ThinkBudgetError(
                f"{path} is in format {version}, and this version reads up to format "
                f"{FORMAT_VERSION}. Upgrade pytest-thinkbudget."
            )
        info: RunInfo = codec.decoder(RunInfo).decode(text)
        return _from_format_1(info) if version == 1 else info
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ThinkBudgetError(
            f"{path} cannot be read: {error}. Restore it, or move it aside to read the records "
            "without their settings."
        ) from error


def _from_format_1(info: RunInfo) -> RunInfo:
    """Then a limit took the first tasks, the first sample was greedy, and nothing was probed."""
    settings = replace(info.settings, first_is_greedy=True, probes=False)
    limit = ALL if info.limit is None else f"{FIRST}{info.limit}"
    return replace(info, format=FORMAT_VERSION, settings=settings, limit=limit)


def _read_into(records: dict[RecordKey, Record], path: Path, torn: list[str]) -> None:
    for number, line in _lines(path):
        try:
            add_record(records, _parse(line))
        except ThinkBudgetError as error:
            raise ThinkBudgetError(f"{path}, line {number}: {error}") from error
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            if _is_torn(line, error):
                torn.append(f"{path}, line {number}, stops in mid-record and is left out.")
                continue
            cause = _cause(line, error)
            raise ThinkBudgetError(f"{path}, line {number}: {cause}") from error


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        # A kill can tear a character in two, so bad bytes are judged line by line.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS and not line.endswith("\n"):
                    raise ThinkBudgetError(
                        f"{path}, line {number}: a record is limited to "
                        f"{MAX_LINE_CHARACTERS:,} characters. {_REMEDY}"
                    )
                if not line.isspace():
                    yield number, line
    except OSError as error:
        raise ThinkBudgetError(
            f"{path} cannot be read: {error.strerror}. Give a run folder or a file of records."
        ) from error


def _parse(line: str) -> Record:
    try:
        record: Record = _DECODER.decode(line)
    except msgspec.ValidationError:  # Data frames write 244 as 244.0.
        record = codec.decoder(Record, strict=False).decode(line)
    _check(record)
    return record


def _check(record: Record) -> None:
    if not record.suite or not record.task:
        raise ValueError("`suite` and `task` cannot be empty")
    if not 0 <= record.sample < MAX_SAMPLES:
        raise ValueError(f"`sample` must be from 0 to {MAX_SAMPLES - 1}")
    if not 0 <= record.tokens <= MAX_AMOUNT:
        raise ValueError(f"`tokens` must be from 0 to {MAX_AMOUNT:,}")
    if not 0 <= (record.think_tokens or 0) <= record.tokens:
        raise ValueError("`think_tokens` must be from 0 to `tokens`, which includes them")
    if not 0 <= record.spilled_tokens <= (record.think_tokens or 0):
        raise ValueError("`spilled_tokens` must be from 0 to `think_tokens`, which includes them")
    if record.probes:
        _check_probes(record.probes, record.think_tokens or record.tokens)
    if record.joules is not None and not 0 < record.joules <= MAX_AMOUNT:
        raise ValueError("`joules` must be a positive amount, or null if it was not measured")
    for name in ("seconds", "latency", "prompt_tokens"):
        if not 0 <= (getattr(record, name) or 0) <= MAX_AMOUNT:
            raise ValueError(f"`{name}` must be an amount of 0 or more, or null")


def _check_probes(probes: Sequence[GradedProbe], thought_tokens: int) -> None:
    places = [-1, *(probe.at for probe in probes), thought_tokens + 1]
    if any(place >= following for place, following in pairwise(places)):
        raise ValueError("each probe's `at` must be past the one before it, and within the thought")
    if not all(0 <= each.tokens <= MAX_AMOUNT and (each.mean_logprob or 0) <= 0 for each in probes):
        raise ValueError("a probe's `tokens` cannot be below 0, nor its `mean_logprob` above 0")


def _is_torn(line: str, error: Exception) -> bool:
    """Whether this is the start of a record whose writer was stopped."""
    if line.endswith("\n") or not line.startswith("{"):
        return False
    if isinstance(error, msgspec.ValidationError):
        return False
    if isinstance(error, msgspec.DecodeError) and "truncated" in str(error):
        return True
    return not line.rstrip().endswith("}")


def _cause(line: str, error: Exception) -> str:
    if isinstance(error, UnicodeError) or "\0" in line:
        return "this is not UTF-8 text. Save the file as UTF-8, uncompressed."
    cause = str(error)[:200]
    if cause.endswith("`$.finish`"):
        return f'{cause}. Make it "stop", "forced" or "cut_off".'
    if place := re.search(r"\(byte ([0-9]+)\)", cause):
        rest = line.encode()[int(place[1]) :][:20].decode(errors="replace").strip()
        if rest.startswith(("NaN", "Infinity")):
            return "NaN and Infinity are not JSON. Write null for a figure that is unknown."
        cause += f", at {rest!r}"
    return f"{cause}. {_REMEDY}"
