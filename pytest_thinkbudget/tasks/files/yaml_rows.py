"""Reads YAML as nodes, so that lines are known and `no`, `011` and `1:30` stay as written."""

import itertools
import re
from collections.abc import Iterator

import yaml

from pytest_thinkbudget.kinds.schemas import unique_keys
from pytest_thinkbudget.tasks.files.names import COMMON, task_list
from pytest_thinkbudget.tasks.files.rows import TOO_DEEP, Bare, LineError, Row

MAX_DEPTH = 50
MAX_ITEMS = 10_000  # in one task; aliases can multiply a small file

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MERGE = "tag:yaml.org,2002:merge"
_CUT_PROMPT = re.compile(r"""(?m)^[ -]*prompt: +[^'"|>#\s][^#\n]*[^.?!#\s] +#""")


def yaml_rows(text: str) -> Iterator[Row]:
    if cut := _CUT_PROMPT.search(text):
        raise LineError(
            text.count("\n", 0, cut.start()) + 1,
            "YAML takes the prompt from its # onwards as a comment. Put the prompt in quotes.",
        )
    try:
        anchors = set(_anchored_mappings(text))
        for document in yaml.compose_all(text, _LOADER):
            yield from _document_rows(document, anchors)
    except yaml.MarkedYAMLError as error:
        raise LineError(
            error.problem_mark.line + 1 if error.problem_mark else 1,
            f"this is not YAML ({error.problem}). Use plain spaces, not tabs or no-break spaces, "
            "and put text that holds a colon in quotes or in a `|` block.",
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise LineError(line, "YAML does not allow control characters. Remove them.") from None


def _anchored_mappings(text: str) -> Iterator[int]:
    """Their lines. It also refuses deep nesting, on which the C loader would crash."""
    depth = 0
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if depth > MAX_DEPTH:
            raise LineError(line, TOO_DEEP)
        if isinstance(event, yaml.MappingStartEvent) and event.anchor:
            yield line


def _document_rows(document: yaml.Node, anchors: set[int]) -> Iterator[Row]:
    beside = {}
    if isinstance(document, yaml.MappingNode):
        parts = _pairs(document, itertools.count())
        if key := task_list({name: part.value for name, part in parts.items()}):
            document = parts.pop(key)
            beside = _values(parts, itertools.count())
            for name in parts.keys() - COMMON.keys():  # It is there for tasks to merge.
                beside[name] = _line(parts[name]) in anchors or beside[name]
    for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
        if not _is_null(node):
            count = itertools.count()
            yield Row(_line(node), _values(_pairs(node, count), count), beside)


def _values(nodes: dict[str, yaml.Node], count: Iterator[int]) -> dict[str, object]:
    return {name: None if _is_null(node) else _value(node, count) for name, node in nodes.items()}


def _pairs(node: yaml.Node, count: Iterator[int], depth: int = 0) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise LineError(_line(node), "expected a task, with `prompt:` and `answer:`.")
    merged: dict[str, yaml.Node] = {}
    own = []
    for key, value in node.value:
        _count(node, count, depth)
        if key.tag == _MERGE:
            for each in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                _count(node, count, depth)
                merged |= _pairs(each, count, depth + 1)
        elif isinstance(key, yaml.ScalarNode):
            own.append((key.value, value))
        else:
            raise LineError(_line(key), "expected text. Put it in quotes if it holds [ or {.")
    try:
        return merged | unique_keys(own)
    except ValueError as error:
        raise LineError(_line(node), f"{error}. Keep one.") from None


def _value(node: yaml.Node, count: Iterator[int], depth: int = 0) -> object:
    _count(node, count, depth)
    if isinstance(node, yaml.ScalarNode):
        return node.value if node.style else Bare(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_value(item, count, depth + 1) for item in node.value]
    return {key: _value(item, count, depth + 1) for key, item in _pairs(node, count).items()}


def _count(node: yaml.Node, count: Iterator[int], depth: int) -> None:
    if next(count) > MAX_ITEMS or depth > MAX_DEPTH:
        limit = f"{MAX_ITEMS:,} items, {MAX_DEPTH} deep"
        raise LineError(_line(node), f"this is over the limit of {limit}.")


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1
