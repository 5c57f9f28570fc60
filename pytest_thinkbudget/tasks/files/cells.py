"""Turns the cells of one row into the arguments of its `Task`."""

import ast
import hashlib
import json
import re
from contextlib import suppress
from string import ascii_uppercase as LETTERS
from typing import Any

from pytest_thinkbudget.conversations import checked_messages
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds.asserts import parse_python
from pytest_thinkbudget.kinds.choice import shown_choices, without_letters
from pytest_thinkbudget.tasks.files.json_rows import DECODER
from pytest_thinkbudget.tasks.files.names import ANSWER_FORMS, TEXTS
from pytest_thinkbudget.tasks.files.rows import Bare

Fields = dict[str, Any]

_LITERALS = {"true": True, "false": False, "null": None, "~": None}
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,300})(?:\.\d+)?(?:[eE][-+]?\d+)?")
_ASSERTION = re.compile(
    r"(?:not-)?(?:is-(?:json|sql|xml)$|(?:i?contains[-a-z]*|equals|regex|starts-with|similar|fn"
    r"|javascript|python|llm-rubric|grade|factuality|model-graded-[-a-z]+|levenshtein|file)"
    r"(?:\([\d.]+\))?:)"
)
_CHAT = re.compile(r"""\[\s*\{\s*["'](?:role|content)["']""")


def task_fields(cells: dict[str, list[Any]], *, is_table: bool, shuffles: bool) -> Fields:
    fields: Fields = {}
    for name, values in cells.items():
        for unreadable in (each for each in _flat(values) if isinstance(each, ThinkBudgetError)):
            raise unreadable
        if name == "id":
            fields[name] = "-".join(_text(name, value).strip() for value in values if value)
        elif name in ("visible", "hidden", "messages"):
            items = [_listed(value) for value in values if value is not None]
            fields[name] = _as_text(name, items[0] if len(values) == 1 else _flat(items))
        elif name in ("tags", "labels"):
            items = [_listed(value) for value in values if value is not None]
            items = [re.split("[,;|\n]", each) if isinstance(each, str) else each for each in items]
            fields[name] = [each for each in _as_text(name, _flat(items)) if str(each).strip()]
        elif name == "schema":
            fields[name] = _as_json(values[0])
        elif name == "kind":
            fields[name] = _text(name, values[0]).strip().lower()
        elif name not in (*TEXTS, "choices", "target_scores") and not name.startswith("answer"):
            fields[name] = _text(name, values[0])
    _add_question(fields, cells)
    if answers := [each for each in cells.get("answer", ()) if each is not None]:
        _add_answer(fields, answers, is_table=is_table)
    _add_choices(fields, cells, shuffles=shuffles)
    return fields


def _add_question(fields: Fields, cells: dict[str, list[Any]]) -> None:
    if "system" in cells:
        fields["system"] = _joined("system", cells["system"])
    context, asked = cells.get("context", []), []
    for part in cells.get("prompt", ()):
        match _listed(part) if isinstance(part, str) and _CHAT.match(part) else part:
            case [dict(), *_] as messages if "messages" not in fields:
                fields["messages"] = _as_text("messages", messages)
            case text:
                asked.append(text)
    if context and fields.get("messages") and not any(asked):
        *earlier, last = checked_messages(fields["messages"])
        if last.role == "user":
            fields["messages"], asked = earlier, [last.content]
    if any(asked):
        fields["prompt"] = _joined("prompt", context + asked).strip()


def _joined(name: str, parts: list[Any]) -> str:
    return "\n\n".join(_text(name, part) for part in _flat(parts) if part is not None)


def _add_answer(fields: Fields, values: list[Any], *, is_table: bool) -> None:
    answer = values[0] if len(values) == 1 else _flat(values)
    is_json = fields.get("kind") == "json" or "schema" in fields
    match _listed(answer) if fields.get("kind") != "text" else None:
        case {"role": "assistant"} | [{"role": "assistant"}] as message if not is_json:
            answer = checked_messages(_as_text("messages", _flat([message])))[0].content
        case dict() as mapping:
            answer = mapping
        # [1, 2] may be an interval, so only a list of quoted texts or of objects is taken apart.
        case [_, *_] as items if is_table and all(type(each) in (str, dict) for each in items):
            answer = items
    if "kind" not in fields and _ASSERTION.match(str(answer)):
        raise ThinkBudgetError(
            f"{answer!r:.60} is one of promptfoo's assertions, and no answer. Write the answer "
            "alone, or set `kind` to text if these very words are meant."
        )
    if is_json or any(isinstance(item, dict | list) for item in _flat([answer])):
        fields["answer"] = _as_json(answer)
    elif accepted := [_text("answer", item) for item in _flat([answer])]:
        fields["answer"] = accepted[0] if len(accepted) == 1 else accepted


def _add_choices(fields: Fields, cells: dict[str, list[Any]], *, shuffles: bool) -> None:
    if "target_scores" in cells:
        scores = _as_json(_listed(cells["target_scores"][0]))
        if not isinstance(scores, dict) or not all(score in (0, 1) for score in scores.values()):
            raise ThinkBudgetError("`target_scores` must give each option a score of 0 or 1.")
        _shuffle(fields, list(scores), [option for option, score in scores.items() if score])
    elif shuffles and "choices" in cells:
        options = [_text("choices", each) for each in _flat(cells["choices"]) if each is not None]
        _shuffle(fields, options, _flat([fields.get("answer")]))
    elif "choices" in cells:
        values = cells["choices"]
        options = _options(fields, values[0]) if len(values) == 1 else _flat(values)
        fields["choices"] = without_letters([_text("choices", each).strip() for each in options])
    for form in cells.keys() & set(ANSWER_FORMS):
        given = _text("answer", cells[form][0]).strip()
        names, name = {
            "answer_letter": (LETTERS, given.strip("().").upper()),
            "answer_text": (
                fields.get("choices") or shown_choices(fields.get("prompt", "")),
                given,
            ),
            "answer_from_0": (map(str, range(26)), given.removesuffix(".0")),
            "answer_from_1": (map(str, range(1, 27)), given.removesuffix(".0")),
        }[form]
        if not (letters := _letters(list(names), [name])):
            raise ThinkBudgetError(f"{given[:40]!r} names no option, as `{form}` reads it.")
        fields["answer"], fields["kind"] = letters, "choice"


def _shuffle(fields: Fields, options: list[str], right: list[Any]) -> None:
    """Such files put the right option first. The new order depends on the task's words alone."""
    seed = fields.get("prompt") or fields.get("messages")
    options = sorted(
        dict.fromkeys(option.strip() for option in options),
        key=lambda option: hashlib.sha256(ascii((seed, option)).encode()).digest(),
    )
    right = [str(option).strip() for option in right]
    fields.update(choices=options, answer=_letters(options, right) or None)


def _letters(options: list[str], right: list[str]) -> list[str]:
    """In brackets, so that none can be taken for an option's text."""
    return [f"({letter})" for letter, each in zip(LETTERS, options, strict=False) if each in right]


def _options(fields: Fields, value: Any) -> list[Any]:
    """From a list, a mapping by letter, texts beside labels, lines, or text with | between them."""
    match value := _listed(value):
        case {"text": list(texts), "label": list(labels)}:
            named = _letters(list(map(str, labels)), [str(fields.get("answer"))])
            fields["answer"] = named or fields.get("answer")
            return texts
        case dict():
            by_letter = {str(letter).upper(): text for letter, text in value.items()}
            if sorted(by_letter) != list(LETTERS[: len(value)]):
                raise ThinkBudgetError("`choices` must be a list, or lettered from A with no gap.")
            return [by_letter[letter] for letter in sorted(by_letter)]
        case str():
            lines = [line for line in value.strip().split("\n") if line.strip()]
            parts = lines if len(lines) > 1 else value.split("|")
            if len(parts) == 1 and not (parts := list(shown_choices(value))):
                raise ThinkBudgetError("`choices` holds one option. Put | between them: red|blue.")
            return parts
    return _flat([value])


def _listed(value: Any) -> Any:
    """The list or mapping that a text spells out, in JSON or as pandas saves it."""
    if isinstance(value, str) and (text := value.strip())[:1] + text[-1:] in ("[]", "{}"):
        with suppress(ValueError, RecursionError):
            return DECODER.decode(text)
        with suppress(SyntaxError, ValueError, TypeError):
            statement = parse_python(text).body[0]
            if isinstance(statement, ast.Expr):
                items = ast.literal_eval(statement.value)
                # NumPy leaves out the commas, and Python then joins the items.
                if len(items) == 1 and repr(items) != text and re.search(r"'\s+'", text):
                    raise ThinkBudgetError(f"the list {text[:40]} has no commas. Put them in.")
                return items
    return value


def _flat(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _text(name: str, value: object) -> str:
    if isinstance(value, str):
        text = value.rstrip()
        return re.sub(r"\A\s*\n", "", text) if text[:1].isspace() else text  # code is indented
    if isinstance(value, int | float):
        return str(value).lower()
    what = "empty" if value is None else f"{value!r:.40}"
    raise ThinkBudgetError(f"`{name}` is {what}. Give text, in quotes if it holds `: `, [ or {{.")


def _as_text(name: str, value: Any) -> Any:
    if not isinstance(value, list):
        return _text(name, value)
    if name == "messages":
        return json.loads(json.dumps(value, default=str))
    return [str(item) if isinstance(item, str) else _text(name, item) for item in value]


def _as_json(value: Any, *, inside: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(item, inside=True) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item, inside=True) for item in value]
    if isinstance(value, Bare) and inside:
        if not value:  # YAML makes a mapping of {1, 2}
            raise ThinkBudgetError("a key has no value. Write null, or put the whole in quotes.")
        is_number = _JSON_NUMBER.fullmatch(value)
        return json.loads(value) if is_number else _LITERALS.get(value.lower(), str(value))
    return value
