"""The kinds of answer, each in a file of its own. Nothing outside them switches on the kind."""

from collections.abc import Iterable
from typing import Any

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds.choice import ChoiceQuestion, are_shown_letters
from pytest_thinkbudget.kinds.code import CodeQuestion
from pytest_thinkbudget.kinds.formula import FormulaQuestion, is_formula
from pytest_thinkbudget.kinds.golds import final_answer, is_boxed, written_answers
from pytest_thinkbudget.kinds.json_value import JsonQuestion, is_json
from pytest_thinkbudget.kinds.number import NumberQuestion, is_number, units_of
from pytest_thinkbudget.kinds.question import CustomQuestion, Question
from pytest_thinkbudget.kinds.text import TextQuestion

KINDS: dict[str, type[Question]] = {
    each.kind: each
    for each in (
        CodeQuestion,
        NumberQuestion,
        ChoiceQuestion,
        FormulaQuestion,
        TextQuestion,
        JsonQuestion,
        CustomQuestion,
    )
}


def named_kind(name: object) -> type[Question]:
    if not isinstance(name, str) or name not in KINDS:
        raise ThinkBudgetError(f"`kind` is {name!r:.40}. Give one of {', '.join(KINDS)}.")
    return KINDS[name]


def inferred_kind(fields: dict[str, Any], answer: object) -> tuple[type[Question], object]:
    """From a task's checked fields and the way its answer is written.

    The answer is returned without any worked solution around it.
    """
    if fields["schema"] or is_json(answer):
        return JsonQuestion, answer
    tests = [test for test in (fields["visible"], fields.get("hidden")) if test]
    if fields["choices"] and answer is None and not tests:
        raise ThinkBudgetError("it has `choices` but no `answer`. Give the right choice's letter.")
    if fields["choices"]:
        return ChoiceQuestion, answer
    if fields["labels"]:
        return TextQuestion, answer
    if not all(map(callable, tests)):
        return CodeQuestion, answer
    if answer is None and tests:
        return CustomQuestion, answer
    if answer is None:
        raise ThinkBudgetError(
            "nothing says what a right answer is. Give `answer`, or `choices` and `answer`, "
            "or `visible` and `hidden` tests."
        )
    written = written_answers(answer)
    finals = [final_answer(each) for each in written]
    if any(map(is_json, finals)):
        raise ThinkBudgetError(
            "`answer` holds several JSON texts. Give one, or set `kind` to text."
        )
    if are_shown_letters(finals, fields["prompt"]):
        return ChoiceQuestion, finals
    if not (others := [each for each in finals if not is_number(each)]):
        return NumberQuestion if len(units_of(finals)) < 2 else TextQuestion, finals
    if any(map(is_boxed, written)) or all(map(is_formula, others)):
        return FormulaQuestion, finals
    return TextQuestion, finals


def unmarked(kinds: Iterable[str]) -> list[str]:
    """Those that a prompt does not show. Where there are several, a question must name its own."""
    return [kind for kind in kinds if KINDS[kind].is_shown_by("") is None]
