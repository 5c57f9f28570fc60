import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from verdicts import grade, graded

from pytest_thinkbudget.engine.markers import answer_in_text
from pytest_thinkbudget.kinds import algebra
from pytest_thinkbudget.kinds.number import read_number
from pytest_thinkbudget.tasks.task import Task
from pytest_thinkbudget.workers import Workers

OPTIONS = ["red", "green", "E. coli", "12", "pink", "grey", "teal", "gold", "plum", "A dark one"]


def json_lines(file):
    return [json.loads(line) for line in file.read_bytes().splitlines()]


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        (r"\boxed{\$70{,}000}", "70000"),
        (r"$\boxed{1\,000 \text{ m}^2}$", "1000"),
        (r"\boxed{-\dfrac{3}{4}}", "-0.75"),
        (r"\boxed{2\frac{1}{2}}", "2.5"),
        (r"\boxed{x = 5}", "5"),
        (r"\boxed{1.5 \times 10^{3}}", "1500"),
        (r"\boxed{45^\circ}", "45"),
        (r"\boxed{\textbf{(18)}}", "18"),
        (r"\boxed{2\sqrt{3}}", None),
        (r"\boxed{3, 4}", None),
        (r"\boxed{3} or \boxed{4}", None),
        (r"\boxed{3}. Wait, no. The final answer is 4.", "4"),
        ("\\boxed{72}\nThis answer is based on 2 months.", "72"),
        ("\\boxed{72}\nIf the sale ran twice, the answer would be 144.", "72"),
        ("So 7. I put the answer in \\boxed{}.", "7"),
        ("**Final Answer:**\n\n$$\n64\n$$\nChecked 2 ways.", "64"),
        ("Answer:\n1. She has 4.\n2. She buys 5.\nSo she has 9.", "9"),
        ("**Answer:**\nFirst she has 4.\nThen she has 9.", None),
        ("**Answer:** She makes **$18** over 6 days.\nHope that helps!", "18"),
        ("The answer is 6 * 2 = 12.", "12"),
        ("The answer is 12 (6 * 2 = 12).", "12"),
        ("The answer is 5 or 6.", None),
        ("The answer is 3.14 to 2 decimal places.", "3.14"),
        ("The answer is 12 if x = 3.", "12"),
        ("The answer is 3/4 cup.", "0.75"),
        (r"The answer is $2\sqrt{3}$.", None),
        (r"The answer is \(\frac{3}{4}\).", "0.75"),
        ("The answer is 1/2 or 0.5.", "0.5"),
        ("The answer is not 5. It is 6.", "6"),
        ("The answer is 1 250 000.", "1250000"),
        ("The answer is $2.5 million.", "2500000"),
        ("The answer is twelve.", "12"),
        ("The answer is -$40.", "-40"),
        ("The answer is .5", "0.5"),
        ("#### 1,234\nThat took 3 steps.", "1234"),
        ("#### 1. Add up\nWe get 9.", "9"),
        ("So 10-4 = 6 apples in 2 bags.", "6"),
        ("She makes $18 in 3 days.", "18"),
        ("It takes 20 minutes (a third of 1 hour).", "20"),
        ("It holds 40 m2.", "40"),
        ("- 17", "17"),
        ("I cannot tell.", None),
    ],
)
def test_numbers(reply, number):
    assert read_number(reply, prompt="What does she make in 3 days?") == number


@given(
    cents=st.integers(-(10**11), 10**11),
    spelling=st.sampled_from(["{:.2f}", "{:,.2f}", "{:,.4f}", "${:,.2f}"]),
    form=st.sampled_from(["{}", "So it is {}.", "**Answer: {}** (2 steps)", "\\boxed{{{}}} in 2"]),
)
def test_a_number_is_read_in_any_spelling_and_form(cents, spelling, form):
    reply = form.format(spelling.format(cents / 100))
    assert graded(reply, answer=cents / 100).hidden_pass
    assert not graded(reply, answer=(cents + 1) / 100).hidden_pass


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("B", "B"),
        ("b)", "B"),
        ("**(I)** plum", "I"),
        ("The answer is I.", "I"),
        ("The answer is I think unclear.", None),
        ("The answer is A because it is warm.", "A"),
        ("The answer is a tricky one.", None),
        ("The answer is: option **D**", "D"),
        ("The correct option is **B. green**", "B"),
        ("The answer is E. coli", "C"),
        ("The answer is A dark one.", "J"),
        (r"The answer is $\boxed{12}$", "D"),
        (r"The answer is \( \textbf{(G)} \)", "G"),
        ('{"answer": "H"}', "H"),
        ("The answer is (B), and (C) is wrong.", "B"),
        ("The answer is (B, C).", None),
        ("The answer is (A) red or (B) green.", None),
        (r"\boxed{A} or \boxed{B}", None),
        ("The answer is (B).\nI end with: The answer is (X)", "B"),
        ("The answer is (Cannot be determined).", None),
        ("The answer is not (A).", None),
        ("It is not warm. The one that fits is (F).", "F"),
        ("The best fit is:\n\nG. teal\n\nIt is a cold colour.", "G"),
        ("Let me see:\nA. red\nB. green", None),
        ("B. green\n\nGrass has that colour.", "B"),
        ("Green.", "B"),
        ("The answer is (Z).", None),
        ("Vitamin C and I", None),
    ],
)
def test_choices(reply, letter):
    assert graded(reply, choices=OPTIONS, answer="A").extracted == letter


@pytest.mark.parametrize(
    ("gold", "reply", "passes"),
    [
        ("Paris", " **paris.**\n", True),
        ("Paris", "The capital of France is Paris.", True),
        ("Paris", "Paris is the capital of France.", True),
        ("Paris", "Paris\n\nIt has been so for a long time.", True),
        ("Paris", "Not Lyon.\nAnswer: Paris", True),
        ("Paris", "The answer is Paris, because the government sits there.", True),
        ("Paris", "The capital is not Paris.", False),
        ("Paris", "Let me see.\n\nThe capital of France is Paris.", True),
        ("Paris", "It is Lyon or Paris.", False),
        ("Paris", "Paris is large. The answer is Lyon.", False),
        ("Zürich", "Zu\u0308rich", True),
        ("no", "No, it cannot.", True),
        ("yes", "No, yes would be wrong.", False),
        ("spam", "not spam", False),
        ("not spam", "Not spam.", True),
        ("C", "C++", False),
        ("a\nb", "a\nb", True),
        ("love is blind", "Love is blind.", True),
        ("?", "?", True),
    ],
)
def test_text(gold, reply, passes):
    assert graded(reply, answer=gold).hidden_pass is passes


@pytest.mark.parametrize(
    ("gold", "reply", "passes"),
    [
        (r"\frac{\pi}{2}", r"\boxed{0.5\pi}", True),
        (r"3\sqrt{13}", r"So the answer is $\sqrt{117}$.", True),
        (r"\left( 3, \frac{\pi}{2} \right)", r"\boxed{(3,\pi/2)}", True),
        ("x^2+2x+1", r"\boxed{(x+1)^2}", True),
        (r"90^\circ", r"\boxed{90}", True),
        (r"\text{Evelyn}", r"\boxed{Evelyn}", True),
        ("1,-2", r"The roots are \boxed{-2} and \boxed{1}.", True),
        ("5", r"\boxed{3}, no: \boxed{5}", True),
        ("5", r"\boxed{3} or \boxed{5}", False),
        ("(1,2)", r"\boxed{(2,1)}", False),
        ("(1,2]", r"\boxed{[1,2]}", False),
        ("12", "That leaves 12 of them.", True),
        ("12", r"\boxed{-12}", False),
    ],
)
def test_formulas(gold, reply, passes):
    assert graded(reply, answer=gold, kind="math").hidden_pass is passes


def test_equal_formulas_are_extracted_alike_off_the_main_thread():
    replies = [r"\boxed{\frac12}", r"\boxed{0.5}", r"\boxed{1+x}", r"\boxed{x + 1}"]
    found = []
    thread = threading.Thread(
        target=lambda: found.extend(graded(reply, kind="math").extracted for reply in replies)
    )
    thread.start()
    thread.join()
    assert found == ["0.5", "0.5", "x + 1", "x + 1"]


def test_a_formula_is_never_run_as_code(tmp_path):
    code = f"open('{tmp_path / 'ran'}', 'w')"
    for formula in (code, rf"\text{{{code}}}", rf"\begin{{pmatrix}}\text{{{code}}}\end{{pmatrix}}"):
        assert not graded(rf"\boxed{{{formula}}}", answer="x", kind="math").hidden_pass
    assert not list(tmp_path.iterdir())


def test_a_huge_formula_is_stopped_and_the_next_is_compared():
    workers = Workers(algebra.prepare, "")
    with pytest.raises(TimeoutError):
        workers.run(algebra.standard_form, "(10^{9})!", cpu_seconds=1)
    assert workers.run(algebra.standard_form, "1+1", cpu_seconds=1) == "2"


@pytest.mark.parametrize(
    "loop", ["The answer is ", "\\boxed{", "1,", "9", " ", "\n", "(A) or ", "**", "$", "(", "is "]
)
@pytest.mark.parametrize("fields", [{"answer": 4}, {"answer": "x"}, {"choices": OPTIONS}])
def test_a_megabyte_of_looping_text_does_not_hide_the_answer(loop, fields):
    fields = {"answer": "B"} | fields
    looping = loop * (1_000_000 // len(loop))
    assert not graded(looping, **fields).hidden_pass
    assert graded(f"{looping}\nThe answer is {fields['answer']}", **fields).hidden_pass


PIECES = [*"09.,/-e^{}()$*\n AI=²٣万⅛√'", "\\boxed{", "answer is ", " or ", '"answer": "', " mil"]


@given(st.lists(st.sampled_from(PIECES)))
def test_no_reply_breaks_a_reader(pieces):
    reply = "".join(pieces)
    for fields in ({"answer": 77}, {"answer": "x"}, {"choices": OPTIONS, "answer": "B"}):
        assert graded(reply, **fields).failure


def test_the_commonly_misread_replies(shared):
    cases = [case for case in json_lines(shared / "reply-cases.jsonl") if "answer" in case["task"]]
    verdicts = [
        graded(answer_in_text(case["reply"]).text, **case["task"]).hidden_pass for case in cases
    ]
    assert verdicts == [case["hidden_pass"] for case in cases] != []


def test_gsm8k_solutions_get_their_published_labels(shared):
    agreed = []
    for row in json_lines(shared / "replies" / "gsm8k-solutions.jsonl"):
        task = Task(id=1, prompt=row["question"], answer=row["ground_truth"].rpartition("A:")[2])
        solutions = [value for value in row.values() if isinstance(value, dict)]
        agreed += [grade(task, s["solution"]).hidden_pass == s["is_correct"] for s in solutions]
    assert agreed == [True] * 5276
