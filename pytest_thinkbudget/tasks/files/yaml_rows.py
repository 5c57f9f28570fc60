"""Reads YAML as nodes, so that lines are known and `no`, `011` and `1:30` stay as written."""

import re
from collections.abc import Iterator

import yaml

from pytest_thinkbudget.tasks.files.rows import (
    LineError,
    Row,
    field_names,
    plain_name,
    refuse_shared_fields,
)

MAX_DEPTH = 50
MAX_ITEMS = 10_000  # in one list or task; aliases can multiply a small file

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
        _refuse_deep_nesting(text)
        for document in yaml.compose_all(text, _LOADER):
            yield from map(_row, _task_nodes(document))
    except yaml.MarkedYAMLError as error:
        raise LineError(
            error.problem_mark.line + 1 if error.problem_mark else 1,
            f"this is not YAML ({error.problem}). Use plain spaces, not tabs or no-break spaces, "
            "and put text that holds a colon in quotes or in a `|` block.",
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise LineError(line, "YAML does not allow control characters. Remove them.") from None


def _refuse_deep_nesting(text: str) -> None:
    """The C loader can recurse until it crashes the interpreter."""
    depth = 0
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise LineError(
                event.start_mark.line + 1 if event.start_mark else 1,
                "this is nested too deeply to be a task.",
            )


def _task_nodes(document: yaml.Node) -> list[yaml.Node]:
    if isinstance(document, yaml.MappingNode):
        lists = [value for key, value in document.value if plain_name(str(key.value)) == "tasks"]
        if len(lists) > 1:
            raise LineError(_line(lists[1]), "`tasks` is given twice. Join the two lists.")
        if lists:
            refuse_shared_fields((str(key.value) for key, _ in document.value), _line(document))
        document = lists[0] if lists else document
    nodes = document.value if isinstance(document, yaml.SequenceNode) else [document]
    return [node for node in nodes if not _is_null(node)]


def _row(node: yaml.Node) -> Row:
    return Row(_line(node), {name: _value(value) for name, value in _fields(node).items()})


def _fields(node: yaml.Node, *, merged: bool = False) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode) or len(node.value) > MAX_ITEMS:
        raise LineError(_line(node), "expected a task, with `prompt:` and `answer:`.")
    fields: dict[str, yaml.Node] = {}
    for shared in (value for key, value in node.value if key.tag == _MERGE):
        if merged:
            raise LineError(_line(node), "merged fields cannot merge others. Write them out.")
        for source in reversed(shared.value) if isinstance(shared, yaml.SequenceNode) else [shared]:
            fields |= _fields(source, merged=True)
    own = [(key, value) for key, value in node.value if isinstance(key, yaml.ScalarNode)]
    names = field_names((key.value for key, _ in own), _line(node))
    return fields | {name: value for name, (_, value) in zip(names, own, strict=True) if name}


def _value(node: yaml.Node) -> object:
    if isinstance(node, yaml.ScalarNode):
        return None if _is_null(node) else node.value
    if len(node.value) > MAX_ITEMS:
        raise LineError(_line(node), f"this list is over the limit of {MAX_ITEMS:,} items.")
    if isinstance(node, yaml.SequenceNode):
        return [_text(item) for item in node.value]
    return tuple((_text(key), _text(value)) for key, value in node.value)


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise LineError(_line(node), "expected text. Put it in quotes if it holds `: ` or `[`.")
    return str(node.value)


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1
