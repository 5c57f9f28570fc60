"""A reply has one reading or none. All replies here are model-written and model-labelled."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from verdicts import grade, graded

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.suite import with_inferred_labels
from pytest_thinkbudget.tasks.task import Task

TREES = {"choices": ["oak", "elm", "ash", "yew"]}
QUEUES = {"labels": ["refund", "login", "feature_request", "not urgent", "urgent", "C", "C++"]}
ONE, TWO = '{"lot": 1, "open": true}', '{"lot": 2, "open": true}'
SCHEMA = {"type": "object", "required": ["lot"]}

KINDS = [
    ({"kind": "number"}, "23", "32"),
    ({"kind": "math"}, "23", "32"),
    ({"kind": "math"}, "$2\\pi$", "$3\\pi$"),
    ({"kind": "text"}, "refund", "login"),
    (QUEUES, "refund", "login"),
    (TREES, "(B)", "(C)"),
    ({"kind": "json"}, ONE, TWO),
]


@pytest.mark.parametrize(("fields", "first", "second"), KINDS)
@pytest.mark.parametrize(
    "reply",
    [
        "The answer is not {0}.",
        "The answer isn't {0}.",
        "The answer is **not** {0}.",
        "It cannot be {0}.",
        "It is definitely not **{0}**.",
        "Anything but {0}.",
        "I don't think it is {0}.",
        "{0} is wrong.",
        "{0} is not the answer.",
        "{0}?",
        "{0} or {1}",
        "Either {0} or {1} will do.",
        "I do not think the answer is {0}.",
        "It could be {0}, or maybe {1}.",
        "Neither {0} nor {1}.",
        "{0}\n{1}",
        "{0}\n\nWait, that is wrong.",
        "It is {0}. Actually, it is {1}.",
        "Some might think the answer is {0}.",
    ],
)
def test_a_denied_withdrawn_or_rivalled_answer_is_not_read(fields, first, second, reply):
    verdict = graded(reply.format(first, second), answer=first, **fields)
    assert (verdict.hidden_pass, verdict.unreadable, verdict.extracted) == (False, True, None)


@pytest.mark.parametrize(("fields", "first", "second"), KINDS)
@pytest.mark.parametrize(
    "reply",
    [
        "{0}",
        "**{0}**",
        "It is {0}.",
        "It could be {1}, or {0}.\nFinal answer: {0}",
        "{1}\n\nWait, that is wrong. The answer is {0}.",
        "The answer is {1}. No, wait. The answer is {0}.",
        "The answer is {0}, not {1}.",
        "**Answer: {0}**\n\nI hope that helps!",
        "## Answer\n\n{0}",
        "Answer: {0}\nLet me verify this answer: {1} fails.",
    ],
)
def test_the_last_statement_or_the_only_answer_decides(fields, first, second, reply):
    reply = reply.format(first, second)
    assert graded(reply, answer=first, **fields).hidden_pass
    verdict = graded(reply, answer=second, **fields)
    assert (verdict.hidden_pass, verdict.unreadable) == (False, False)


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("A week has 7 days. A fortnight has 14.", None),
        ("A week has **7 days**. A fortnight has **14**.", None),
        ("Answer: A cube has 6 faces. It has 12 edges.", None),
        ("7 * 2 = 14 days. A week has only 7.", None),
        ("7 * 2 = 14.\nCheck: 14 / 2 = 7.", None),
        ("A week has 7 days. So a fortnight has 14.", "14"),
        ("A week has 7 days. A fortnight has **14**.", "14"),
        ("Step 1: 7 * 2 = 14.\nStep 2: A fortnight has 14 days.", "14"),
        ("The number of pupils who do not swim is 14.", "14"),
        ("There are 14 pupils who do not swim.", "14"),
        ("\\boxed{7}\nFinal answer: a fortnight has 14 days.", "14"),
        ("\\boxed{14}\nNote that the answer is rounded to 2 places.", "14"),
        ("Answer:\n7 + 3 = 10\n10 + 4 = 14", "14"),
        ("Answer: 7 + 7 equals 14.", "14"),
    ],
)
def test_a_number_stands_only_if_the_others_are_its_working(reply, number):
    assert graded(reply, kind="number").extracted == number


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("Mood: calm\nWhy: a single line of it sounds angry.", "calm"),
        ("Mood: calm\nSecond best: angry", None),
        ("Calm, though its last line is angry.", None),
        ("Little here sounds **angry**.", None),
        ("calm\nangry\nsad", None),
        ("Calm: 20%, Angry: 80%", None),
        ("Yes, in a way. On second thought, no.", None),
        ("No, it does not follow.\n\nThe premises say nothing about it.", "no"),
        ("The mood is **calm**.\n\nNothing in it is heated or rude.", "calm"),
        ("Answer: calm \N{SMILING FACE WITH SMILING EYES}", "calm"),
        ('```json\n{\n  "mood": "calm"\n}\n```', "calm"),
        ("\\boxed{\\text{very\\ calm}}", "very calm"),
    ],
)
def test_a_text_is_taken_only_from_where_an_answer_stands(reply, value):
    assert graded(reply, kind="text").extracted == value


@pytest.mark.parametrize(
    "gold", ["char*", "_id", "__init__", "*args", "**kwargs", "<br>", "[0-9]", "$HOME", "C#", "f()"]
)
@pytest.mark.parametrize("form", ["{}", "Answer: {}", "The answer is `{}`.", "**Answer:** {}"])
def test_a_sign_of_the_gold_is_kept(gold, form):
    bare = gold.strip("*_<>[]$#()")
    assert graded(form.format(gold), answer=gold, kind="text").hidden_pass
    assert not graded(form.format(bare), answer=gold, kind="text").hidden_pass
    assert not graded(form.format(gold), answer=bare, kind="text").hidden_pass


@pytest.mark.parametrize("spelling", ["feature_request", "Feature request", "FEATURE-REQUEST"])
@pytest.mark.parametrize(
    "wrapper",
    [
        *("{}", "[{}]", "({})", "<{}>", "__{}__", "- {}", "# {}", "`{}`.", "**[{}]**", "Queue: {}"),
        *("<queue>{}</queue>", '{{"queue": "{}"}}', "```\n{}\n```", "\\boxed{{\\text{{{}}}}}"),
        *("**{}**\n\nNew idea.", "Queue: {}\nConfidence: high", "{}\n\nThis is not refund work."),
    ],
)
def test_a_label_counts_in_any_wrapper(spelling, wrapper):
    reply = wrapper.format(spelling)
    assert graded(reply, answer="feature_request", **QUEUES).hidden_pass
    verdict = graded(reply, answer="Login", **QUEUES)
    assert verdict.mistake == "login taken for feature_request"


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Not urgent", "not urgent"),
        ("This is not urgent.", "not urgent"),
        ("Urgent!", "urgent"),
        ("C++", "c++"),
        ("refund\n\nThough login would fit the last line as well.", None),
        ("Answer: refund (login)", None),
        ("Answer: refund (not login)", "refund"),
    ],
)
def test_labels_are_told_apart(reply, label):
    assert graded(reply, answer="refund", **QUEUES).extracted == label


def test_a_suite_whose_answers_repeat_has_labels():
    def labels(*golds):
        tasks = [Task(id=at, prompt="?", answer=gold) for at, gold in enumerate(golds)]
        return {task.labels for task in with_inferred_labels(tasks)}

    assert labels("in_stock", "sold out", "In stock", "sold out") == {("in_stock", "sold out")}
    assert labels("Lima", "Quito", "Bogota", "Lima") == {()}
    assert labels(1, 2, 1, 2) == {()}


def test_a_gold_must_be_one_of_the_labels():
    with pytest.raises(ThinkBudgetError, match="one of the `labels`"):
        Task(id=1, prompt="?", answer="spam", **QUEUES)


@pytest.mark.parametrize(
    ("reply", "schema", "value"),
    [
        (f"In the range [0, 5), it is:\n{ONE}\nSee [the list](x) and [2].", None, ONE),
        (f"Lots such as {TWO} aside:\n```json\n{ONE}\n```", None, ONE),
        (f"```\nlot one\n```\nThat gives {ONE}", None, ONE),
        (f"```json\n{TWO}\n```\nFinal answer: {ONE}", None, ONE),
        (f"The answer is:\n```json\n{ONE}\n```\nAn example:\n```json\n{TWO}\n```", None, ONE),
        (f"\\boxed{{{ONE}}}", None, ONE),
        (f"```json\n{ONE}\n```\nAgain:\n{ONE}", None, ONE),
        (f"```json\n{ONE}\n```\n```json\n{json.dumps(SCHEMA)}\n```", None, None),
        (f"```json\n{ONE}\n```\n```json\n{json.dumps(SCHEMA)}\n```", SCHEMA, ONE),
        (f"```json\n{ONE}\n```\n```json\n{TWO}\n```", SCHEMA, None),
        (f"A wrong answer would be:\n{TWO}", None, None),
        (f'{ONE}\n\n{{"lot": 2, "op', None, None),
        (f"[0, {ONE}, ", None, None),
    ],
)
def test_json_that_stands_apart_outranks_json_in_a_sentence(reply, schema, value):
    assert graded(reply, kind="json", schema=schema).extracted == value


@pytest.mark.parametrize(
    ("value", "mistake"),
    [
        ({"to": {"city": "Graz"}, "rows": [{"n": 1}]}, "wrong in to.city"),
        ({"to": {"city": "Linz"}, "rows": [{"n": True}]}, "wrong in rows[].n"),
        ({"to": {"city": "Linz"}}, "wrong in rows"),
        ([1], None),
    ],
)
def test_the_field_that_differs_is_named(value, mistake):
    gold = {"to": {"city": "Linz"}, "rows": [{"n": 1}]}
    assert graded(json.dumps(value), answer=gold).mistake == mistake


def test_a_list_of_all_the_options_chooses_none():
    for reply in ("Answer: A. oak B. elm C. ash D. yew", "Answer:\nA) oak\nB) elm\nC) ash"):
        assert graded(reply, answer="A", **TREES).unreadable


WORDS = ["Answer:", "is", "It", "The mood", "**", "not", "calm", "sad", "\n", ".", ",", "(", ")"]


@given(st.lists(st.sampled_from(WORDS)), st.sampled_from([(), ("calm", "sad")]))
def test_a_text_passes_exactly_if_what_was_read_is_the_gold(words, labels):
    for gold in ("calm", "sad"):
        verdict = graded(" ".join(words), answer=gold, labels=labels)
        assert verdict.hidden_pass == (verdict.extracted == gold)


def test_the_shared_replies_that_several_readings_misgraded(shared):
    lines = (shared / "cases" / "next" / "replies.jsonl").read_bytes().splitlines()
    verdicts = {True: [], False: []}
    for case in map(json.loads, lines):
        task = Task(**{"id": 1, "prompt": "?"} | case["task"])
        verdicts[case["hidden_pass"]].append(grade(task, case["reply"]))
    assert not any(verdict.hidden_pass for verdict in verdicts[False])
    assert all(verdict.hidden_pass or verdict.unreadable for verdict in verdicts[True])
    assert 2 * sum(verdict.hidden_pass for verdict in verdicts[True]) > len(verdicts[True])


def test_a_number_that_explains_a_formula_is_not_the_answer():
    verdict = graded("The slope is 4x^3. It follows from the rule, with n = 4.", answer="4x^3")
    assert verdict.unreadable


@pytest.mark.parametrize(
    ("gold", "reply", "passes"),
    [
        ("$5", "5 cents", False),
        ("$5", "The answer is €5.", False),
        ("$5", "It costs 5 dollars.", True),
        ("5 km", "5km", True),
        ("5 km", "The answer is 5 kilometres.", True),
        ("5 km", "5", True),
        ("5 km", "5 m", False),
        ("5 km", "Answer: 5 km/h", False),
        ("5 km", "\\boxed{5 \\text{ miles}}", False),
        ("5 m²", "5 square meters", True),
        ("5 m²", "5 m", False),
        ("25%", "25 percent", True),
        ("2 (hours)", "2 minutes", False),
        ("5", "5 cents", True),
    ],
)
def test_a_reply_in_another_unit_does_not_pass(gold, reply, passes):
    assert graded(reply, answer=gold).hidden_pass is passes
