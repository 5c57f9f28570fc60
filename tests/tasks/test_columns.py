"""Files in other people's column names and shapes."""

import json
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from verdicts import grade

from pytest_thinkbudget import Task, ThinkBudgetError, gsm8k, task_file
from pytest_thinkbudget.tasks.files.names import parse_fields
from pytest_thinkbudget.tasks.task import task_hash

CHAT = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Why?"}]
TICKETS = 'Ref,Context,Question,Queue,Team,Opened\nT1,A lost box.,Who?,post,"eu, new",May\n'
FIELDS = "id=Ref,prompt=Context+Question,answer=Queue,tags=Team"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("columns")

    def load(content, fields=""):
        file = folder / ("own.tasks.csv" if isinstance(content, str) else "own.tasks.json")
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        return task_file(file).load(None, parse_fields(fields))

    return load


@pytest.mark.parametrize(
    ("written", "fields", "meant"),
    [
        ({"problem": "Why?", "ideal": "x"}, "", {}),
        ({"input": CHAT, "target": "x"}, "", {"system": "Be kind."}),
        (
            {"messages": CHAT, "passage": "Rain.", "answer": "x"},
            "",
            {"system": "Be kind.", "prompt": "Rain.\n\nWhy?"},
        ),
        ({"input": "Why?", "instruction": "Say.", "answer": "x"}, "", {"prompt": "Say.\n\nWhy?"}),
        (
            {"premise": "It is wet.", "claim": "It is wet.", "answer": "x"},
            "prompt=premise+claim",
            {"prompt": "It is wet.\n\nIt is wet."},
        ),
        ({"prompt": "x or y?", "input": "x", "answer": "x"}, "", {"prompt": "x or y?\n\nx"}),
        ({"system": "Hi.", "examples": [{"input": "Why?", "target": "x"}]}, "", {"system": "Hi."}),
        ({"question": "Why?", "answer": ["x", "y"]}, "", {"answer": ("x", "y")}),
        ('question,answer\nWhy?,"[""x"", ""y""]"', "", {"answer": ("x", "y")}),
        ('question,answer\nWhy?,"[1, 2]"', "", {"answer": "[1, 2]"}),
        ("question,answer\nWhy?,4 (pears)", "", {"answer": 4}),
        (
            "Frage,Eins,Zwei\nWhy?,x,y",
            "prompt=Vorwort+Frage,answer=Eins+Zwei",
            {"answer": ["x", "y"]},
        ),
        ("prompt,answer\nWhy?,x", FIELDS, {}),
        ("context,prompt,answer\nRain.,Why?,x", FIELDS, {"prompt": "Rain.\n\nWhy?"}),
        ("context,prompt,answer\nRain.,Why?,x", "unused=context", {}),
        ('"Q+A, old",answer\nWhy?,x', "prompt=Q+A, old", {}),
        ("prompt,options,answer\nWhy?,(A)4|(B)5,B", "", {"choices": [4, 5], "answer": "B"}),
        (
            "prompt,options,answer\nWhy?,A.D. 4|B.C. 5,B",
            "",
            {"choices": ["A.D. 4", "B.C. 5"], "answer": "B"},
        ),
        ("prompt,options,n\nWhy?,2|1,1", "answer_from_0=n", {"choices": [2, 1], "answer": "B"}),
        ("prompt,options,n\nWhy?,2|1,1", "answer_from_1=n", {"choices": [2, 1], "answer": "A"}),
        (
            {
                "question": "Why?",
                "choices": {"text": ["p", "q"], "label": ["1", "2"]},
                "answerKey": "2",
            },
            "",
            {"choices": ["p", "q"], "answer": "B"},
        ),
        ({"prompt": "Why?", "answer": {"n": 1, "s": "1"}}, "", {"answer": {"s": "1", "n": 1}}),
        ("prompt,answer\nWhy?,\"{'n': 1, 'ok': True}\"", "", {"answer": {"n": 1, "ok": True}}),
        ({"prompt": "Why?", "ideal": ['{"n": 1}']}, "", {"answer": {"n": 1}}),
        ({"input": "Why?", "expected_output": {"role": "assistant", "content": "x"}}, "", {}),
        ("prompt,answer,ground_truth\nWhy?,old,x", "answer=ground_truth", {}),
        ("prompt,answer,unique_id,split\nWhy?,x,7,test", "", {}),
        ({"prompt": "Why?", "answer": [], "kind": "json"}, "", {"answer": [], "kind": "json"}),
    ],
)
def test_a_file_gives_the_task_that_was_meant(load, written, fields, meant):
    assert load(written, fields).tasks == [
        Task(**{"id": "001", "prompt": "Why?", "answer": "x"} | meant)
    ]


@pytest.mark.parametrize(
    ("answers", "meant"),
    [
        (["007", "12", "(3)", "40"], ["7", "12", "-3", "40"]),
        (["3-", "\uff11\uff0e\uff15", "4"], ["-3", "1.5", "4"]),
        (["02134", "90210", "10001"], ["02134", "90210", "10001"]),
        (["007", "M", "Q"], ["007", "M", "Q"]),
        (["-2,1", r"\pi", r"\sqrt{2}"], ["-2,1", r"\pi", r"\sqrt{2}"]),
    ],
)
def test_an_answer_follows_its_neighbours(load, answers, meant):
    tasks = load([{"prompt": "?", "answer": answer} for answer in answers]).tasks
    assert [task.answer for task in tasks] == meant


@given(st.integers(0, 10**6))
def test_a_right_option_that_comes_first_is_shuffled(load, seed):
    prompts = [f"Q{seed + n}" for n in range(30)]
    table = "question,correct answer,w1,w2\n" + "".join(f"{q},yes,no,never\n" for q in prompts)
    scored = [{"input": q, "target_scores": {"yes": 1, "no": 0, "never": 0}} for q in prompts]
    tasks = load(table, "choices=correct answer+w1+w2").tasks
    assert tasks == load(scored).tasks
    assert {task.choices["ABC".index(task.answer)] for task in tasks} == {"yes"}
    assert len({task.answer for task in tasks}) > 1


@pytest.mark.parametrize("column", ["source", "subject", "comment", "Mail", "topic", "solution"])
def test_a_column_is_sent_or_left_out_as_the_user_says(load, column):
    text = f"{column},prompt,answer\nLost.,Who?,post"
    with pytest.raises(ThinkBudgetError, match=f"`{column}` may be part") as refusal:
        load(text)
    options = re.findall(r"--think-fields ('.*?'|\S+\w)", str(refusal.value))
    prompts = [load(text, *shlex.split(option)).tasks[0].prompt for option in options]
    assert prompts == ["Who?", "Lost.\n\nWho?"]


@pytest.mark.parametrize(
    "header",
    [
        "No,Mail text,Queue",
        "question,reasoning_effort,Gold",
        "question,answer,ground_truth",
        "question,answer,reference",
        "question,answer,gold label",
    ],
)
def test_no_column_is_guessed_to_be_the_answer(load, header):
    with pytest.raises(ThinkBudgetError, match="answer=COLUMN") as refusal:
        load(f"{header}\nWho?,low,post")
    assert all(f"`{name}`" in str(refusal.value) for name in header.split(","))


def test_an_answer_that_is_a_letter_and_another_options_text(load):
    text = "prompt,choices,answer\nWhich has pointers?,Python|C|Java,C"
    with pytest.raises(ThinkBudgetError, match="both a letter and the text of option B"):
        load(text)
    assert load(text, "answer_text=answer").tasks[0].answer == "B"
    assert load(text, "answer_letter=answer").tasks[0].answer == "C"
    assert load(text.replace("C|Java", "Java|C")).tasks[0].answer == "C"


@pytest.mark.parametrize("gold", ["icontains: lima", "is-json", "llm-rubric: polite"])
def test_an_assertion_is_no_answer(load, gold):
    with pytest.raises(ThinkBudgetError, match="promptfoo"):
        load(f"prompt,answer\nWhy?,{gold}")


def test_a_misspelt_column_or_tools_are_not_passed_over(load):
    with pytest.raises(ThinkBudgetError, match="`Mail` may be part"):
        load("Mail,question,answer\na,b,c", "prompt=Male+question")
    with pytest.raises(ThinkBudgetError, match="`tools` cannot be sent"):
        load({"prompt": "a", "answer": 1, "tools": ["clock"]}, "prompt=prompt")


@pytest.mark.parametrize("text", ["prompt", "promt=a", "prompt=", "id=a,id=b"])
def test_bad_fields_are_refused(text):
    with pytest.raises(ThinkBudgetError, match=r"FIELD=COLUMN|twice"):
        parse_fields(text)


def test_fields_in_python_go_before_the_option(tmp_path):
    (tmp_path / "t.csv").write_text(TICKETS)
    loaded = task_file(tmp_path / "t.csv", {"answer": "Opened"}).load(None, parse_fields(FIELDS))
    meant = {"id": "T1", "prompt": "A lost box.\n\nWho?", "answer": "May"}
    assert (loaded.tasks, loaded.unused) == ([Task(**meant, tags=["eu", "new"])], ["Queue"])
    assert task_hash(loaded.tasks[0]) == task_hash(Task(**meant))


def test_a_run_shows_how_it_read_a_file_and_resumes_without_the_fields(project):
    project.write("t.tasks.csv", TICKETS)
    run = project.run(f"--think-fields={FIELDS}", "--budget=0")
    assert "tasks: t 1 of 1, read as text; not used: Opened" in run.output
    resumed = project.run(f"--think-resume={run.folder}", "--budget=64")
    assert set(resumed.records) == {("T1", 0, 0), ("T1", 64, 0)}


def test_gsm8ks_own_file_gives_the_suites_verdicts(shared):
    own = task_file(shared / "datasets" / "gsm8k-test.jsonl").load(None).tasks
    lines = (shared / "replies" / "gsm8k-solutions.jsonl").read_bytes().splitlines()
    replies = [json.loads(line)["175b_verification"]["solution"] for line in lines]
    built_in = gsm8k.load(shared / "datasets").tasks
    assert list(map(grade, own, replies)) == list(map(grade, built_in, replies)) != []
