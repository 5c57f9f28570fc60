"""System texts and earlier messages reach the model, through each way in and each back end."""

import json

import pytest
from engines import Scripted, sweep
from stand_in_servers import Chat, Vllm, decode

from pytest_thinkbudget import Task, ThinkBudgetError, Thinker
from pytest_thinkbudget.tasks.task import task_hash

HISTORY = [
    {"role": "user", "content": "My order is 77"},
    {"role": "assistant", "content": "Noted."},
]
SYSTEM, LAST = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Which?"}
TEST = """
import pytest
from pytest_thinkbudget import Task

earlier = dict(system="Be brief.", messages={history})
tasks = [Task(id=n, prompt=f"Q{{n}}", answer=77, **earlier) for n in (1, 2)]

@pytest.mark.thinkbudget(tasks=tasks)
def test_chat(task, budgeted_model):
    budgeted_model.ask({asked})
"""


@pytest.fixture
def chat():
    server = Chat()
    yield server
    server.stop()


def test_a_chat_log_and_separate_fields_make_the_same_task():
    apart = Task(id=1, system="Be brief.", messages=HISTORY, prompt="Which?", answer=77)
    assert apart == Task(id=1, messages=[SYSTEM, *HISTORY, LAST], answer=77) == Task(**vars(apart))
    assert [message.role for message in apart.conversation] == [
        "system",
        "user",
        "assistant",
        "user",
    ]
    other = Task(id=1, system="Be long.", messages=HISTORY, prompt="Which?", answer=77)
    assert task_hash(apart) != task_hash(other)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"messages": HISTORY}, "no `prompt`"),
        ({"messages": [SYSTEM, LAST], "system": "Again."}, "Keep one"),
        ({"messages": [{"role": "tool", "content": "4"}, LAST]}, "'tool'"),
        ({"messages": [{**LAST, "tool_calls": [{"id": "1"}]}]}, "tool_calls"),
        ({"messages": [{"role": "user", "content": [{"text": "a"}]}]}, "text as their `content`"),
    ],
)
def test_what_cannot_be_sent_whole_is_refused(fields, message):
    with pytest.raises(ThinkBudgetError, match=message):
        Task(id=1, answer=1, **fields)


@pytest.mark.parametrize(
    ("asked", "last"),
    [
        ("task.prompt", "Q2"),
        ("f'Now: {task.prompt}'", "Now: Q2"),
        ("[*task.conversation[:-1], {'role': 'user', 'content': task.prompt * 2}]", "Q2Q2"),
    ],
)
def test_a_test_sends_its_tasks_whole_conversation(project, chat, asked, last):
    project.write("test_chat.py", TEST.format(history=HISTORY, asked=asked))
    run = project.run(f"--think-model={chat.url}", "--budget=0", "--think-system=First.", "-n", "1")
    sent = [body["messages"] for body in chat.bodies if body["messages"][-1]["content"] == last]
    system = {"role": "system", "content": "First.\n\nBe brief."}
    assert sent == [[system, *HISTORY, {"role": "user", "content": last}]]
    assert "My order is 77" in (run.folder / "replies.jsonl").read_text()


def test_a_first_prompt_that_would_drop_the_conversation_is_refused(project):
    project.write("test_chat.py", TEST.format(history=HISTORY, asked="task.prompt.lower()"))
    assert "Put task.prompt in it" in project.run(status=1).text


def test_a_file_may_hold_conversations(project, chat):
    rows = [
        {"system": "Be brief.", "messages": HISTORY, "prompt": "Which?", "answer": 77},
        {"messages": [SYSTEM, *HISTORY, LAST], "answer": 77},
    ]
    project.write("a.tasks.jsonl", "\n".join(map(json.dumps, rows)))
    project.run(f"--think-model={chat.url}", "--budget=0")
    assert [body["messages"] for body in chat.bodies[-2:]] == [[SYSTEM, *HISTORY, LAST]] * 2


def test_the_thinker_sends_messages_and_a_system_text_as_tokens():
    server = Vllm()
    with Thinker(server.url, "fixed:0") as thinker:
        thinker.ask([*HISTORY, LAST], system="Be brief.")
    server.stop()
    turns = (
        "system: Be brief.<|end|>user: My order is 77<|end|>assistant: Noted.<|end|>user: Which?"
    )
    assert decode(server.bodies[-1]["prompt"]).startswith(f"<s>{turns}")


def test_a_template_that_drops_a_message_is_refused():
    template = "{{ messages[-1].content }}<think>{% if not enable_thinking %}</think>{% endif %}"
    assert "leaves out a system message" in sweep(Scripted(template), [0], [SYSTEM, LAST])[0]


def test_messages_load_as_openais_api_takes_them():
    parts = [{"type": "text", "text": "Hi."}, {"type": "text", "text": "Well?"}]
    task = Task(
        id=1,
        answer=1,
        messages=[
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": parts, "name": "buyer"},
            {"role": "assistant", "content": "No.", "reasoning_content": "Hm.", "tool_calls": None},
            {"role": "system", "content": "Be kind."},
            {"role": "user", "content": "Why?", "name": "seller"},
        ],
    )
    assert [(each.role, each.content) for each in task.conversation] == [
        ("system", "Be brief.\n\nBe kind."),
        ("user", "buyer: Hi.\nWell?"),
        ("assistant", "No."),
        ("user", "seller: Why?"),
    ]
