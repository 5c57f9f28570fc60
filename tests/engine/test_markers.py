import pytest
from engines import END, Scripted, sweep

from pytest_thinkbudget.engine.markers import answer_in_text

QUOTING = [
    'Split it at "</think>" and keep the rest.',
    "The tags are `<think>` and `</think>`.",
    "```python\ndef strip(text):\n    return text.partition('</think>')[2]\n```",
]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>4</think>5", "5"),
        ("maybe 3</think>4", "4"),
        ("it's 3, or it's 4</think>that's 4", "that's 4"),
        ("```python\nx =\n</think>\n\n4", "4"),
        ("\n<think>so it is 7", ""),
        ("<think>a</think><think>again", ""),
        ("<think>a</think>1<think>again</think>2", "2"),
        ("<think>a</think>It ends with </think> there.", "It ends with </think> there."),
        ("no thought", "no thought"),
    ],
)
def test_the_answer_follows_the_thought(text, answer):
    assert answer_in_text(text).text == answer


@pytest.mark.parametrize("answer", QUOTING)
@pytest.mark.parametrize("thought", ["", "<think>hmm</think>", "hmm</think>\n\n"])
def test_an_answer_that_quotes_a_marker_is_whole_in_text(thought, answer):
    assert answer_in_text(thought + answer).text == answer


@pytest.mark.parametrize("answer", QUOTING)
@pytest.mark.parametrize("controls", [("<think>", "</think>"), ()])
def test_an_answer_that_quotes_a_marker_is_whole_in_tokens(answer, controls):
    template = "{{ messages[-1].content }}<think>{% if not enable_thinking %}</think>{% endif %}"
    reply = sweep(Scripted(template, lambda text: answer + END, controls), [0])[0]
    assert (reply.answer, reply.think_tokens, reply.flags) == (answer, 0, ())
