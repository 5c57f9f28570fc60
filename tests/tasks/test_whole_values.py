"""A value is read whole or not at all, in any language, and never from a rejected answer."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from verdicts import graded

from pytest_thinkbudget.kinds import formula as formulas
from pytest_thinkbudget.kinds.number import read_number

BIRDS = ["wren", "owl", "(A)-type gull", "D", "kite"]
STATEMENTS = [
    "The answer appears to be {}.",
    "所以最终答案为{}。",
    "**答案**\uff1a{}",
    "Die richtige Antwort lautet: {}",
    "Por tanto, la respuesta final es {}.",
    "La bonne réponse est **{}**.",
    "Réponse\u00a0: {}",
    '```json\n{{"why": "2 of 3", "finalAnswer": "{}", "confidence": 0.9}}\n```',
]
REJECTIONS = [
    "",
    "\nA tempting answer would be {}.",
    "\n\n**Wrong answer:** {}",
    "\nSome might think the answer is {}.",
    "\nAt first sight the answer is {}, but that is wrong.",
    "\nEine häufige falsche Antwort ist {}.",
    "\nThe naive answer is \\boxed{{{}}}.",
]


@pytest.mark.parametrize("statement", STATEMENTS)
@pytest.mark.parametrize(
    ("fields", "right", "wrong"),
    [
        ({"choices": BIRDS}, "A", "E"),
        ({"kind": "number"}, "-14", "14"),
        ({"kind": "text"}, "Quito", "Cuenca"),
        ({"kind": "math"}, "-14", "14"),
    ],
)
def test_a_statement_is_read_and_a_rejected_answer_is_not(statement, fields, right, wrong):
    for rejection in REJECTIONS:
        reply = statement.format(right) + rejection.format(wrong)
        assert graded(reply, answer=right, **fields).hidden_pass, reply
        verdict = graded(reply, answer=wrong, **fields)
        assert (verdict.hidden_pass, verdict.unreadable) == (False, False), reply


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("气温降到了-12度。", "-12"),
        ("答案是负12", "-12"),
        ("答\uff1a\uff0d\uff11\uff12", "-12"),
        (r"\boxed{x = -\,12}", "-12"),
        (r"\boxed{-\ 12}", "-12"),
        ("Answer: - 12", "-12"),
        ("Answer:\n- 12", "12"),
        ("It ends at negative 12 degrees.", "-12"),
        ("La réponse est moins 12.", "-12"),
        ("Das macht 1.204,75 Euro.", "1204.75"),
        ("Die Antwort ist 1.204 Euro.", "1204"),
        ("Mit 0.5 und 0.704: Die Antwort ist 1.204.", "1.204"),
        ("La respuesta es 1,204.", None),
        ("La réponse est 0,125.", "0.125"),
        ("La réponse est de 12 500,5 €.", "12500.5"),
        ("Es sind 2.300.000 Leute.", "2300000"),
        ("The answer is 1,204.", "1204"),
        ("答案是1.2亿", "120000000"),
        ("答案是4千万人", "40000000"),
        ("答案是4千克", "4"),
        ("答案是4万5千", None),
        ("La respuesta es 3 mil millones.", "3000000000"),
        ("Antwort: 1,5 Mrd. Euro", "1500000000"),
        ("The answer is 5 miles.", "5"),
        ("The answer is 2 hundred thousand.", "200000"),
        ("Answer: 4.5·10⁻³ m²", "0.0045"),
        (r"\boxed{12 \text{ m}^{2}}", "12"),
        (r"\boxed{12^{\text{th}}}", "12"),
        ("The answer is 12 km/h.", "12"),
        ("The answer is $12/h.", "12"),
        ("The answer is 12 times a day.", "12"),
        ('{"answer": 12, "steps": 3}', "12"),
        ("So it is 12. The intuitive answer, 15, forgets the tax.", "12"),
        ("The tempting answer is 15, but the correct answer is 12.", "12"),
        ("That leaves 12, not 15.", "12"),
        ("The answer is 1⅜", "1.375"),
        (r"\boxed{4\theta}", None),
        ("With 3 sides we get \\boxed{\\pi}", None),
    ],
)
def test_numbers(reply, number):
    assert read_number(reply) == number


def test_a_scale_that_the_question_asks_for_is_a_unit():
    assert read_number("答案是3万元。", prompt="一共多少万元") == "3"


@given(
    number=st.integers(2, 9999),
    formula=st.sampled_from(
        [
            *("{}π", "{} pi", "{}√3", "√{}", "sqrt({})", "∛{}", "{}²", "{}^3", "2^{{{}}}", "{}x"),
            *(r"\log_2 {}", r"\sin({})", r"\frac{{\pi}}{{{}}}", "π/{}", "{}:30", "1 + {}"),
            *("{} squared", "{} and a half", "±{}", r"{}.\overline{{3}}", "{}₈", "x + {}", "{}i"),
        ]
    ),
    form=st.sampled_from(["The answer is {}.", "\\boxed{{{}}}", "So we get {}", "答案是{}。"]),
)
def test_a_part_of_a_formula_is_no_number(number, formula, form):
    assert read_number(form.format(formula.format(number))) is None


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("因此选B项。", "B"),
        ("答案\uff1a\uff08B\uff09", "B"),
        ("答案是A或B", None),
        ("答案是A、B", None),
        ("Die Antwort ist A oder B.", None),
        ("Die Antwort ist nicht B.", None),
        ("La respuesta es A porque canta.", "A"),
        ("La respuesta es la opción E.", "E"),
        ("Answer: A B E", None),
        ("Answer: (A) (B)", None),
        ("Answer: A; B", None),
        ("Answer: (D) D", "D"),
        ("The answer is C, (A)-type gull.", "C"),
        ("Answer: B\nsince \\boxed{E \\approx 3}", "B"),
        ("Answer: B\nsince \\boxed{A(r)}", "B"),
        (r"\boxed{B \quad \text{owl}}", "B"),
        ("\\[\\boxed{A}\\]\nor\n\\[\\boxed{B}\\]", None),
        ("I'd pick E.", "E"),
        ("I'd pick E or B.", None),
        ("Answer: B\nsince \\boxed{E/2}", "B"),
        ("Option B is the right one. The rest sleep at night.", "B"),
        ("A is correct.\nB is correct.", None),
        ("B is not correct.", None),
        ("I would say I am unsure.", None),
    ],
)
def test_choices(reply, letter):
    assert graded(reply, choices=BIRDS, answer="A").extracted == letter


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("2^{-70}", r"\frac{1}{4^{35}}", "2^{-71}"),
        (r"6.6 \times 10^{-34}", "66e-35", "0"),
        ("0.0000002", r"2 \cdot 10^{-7}", "0.0000003"),
        (r"\frac{x}{5^{30}}", "5^{-30}x", r"\frac{x}{5^{31}}"),
        ("(1, 7^{-30})", r"(1, \frac{1}{7^{30}})", "(1, 7^{-31})"),
        ("1+7^{-30}", "7^{-30}+1", "1+7^{-31}"),
        (r"\frac13", "0.333333", "0.33"),
        (r"\sqrt2+\sqrt3", r"\sqrt{5+2\sqrt6}", r"\sqrt5"),
        (r"9\%", "9", "90"),
        (r"12.5\%", "0.125", "0.126"),
        ("6:20", r"06:20 \text{ PM}", "3:10"),
        (r"9 \text{ p.m.}", "9 PM", "9 AM"),
        ("31_7", "31₇", "31_5"),
        ("31", "31_{10}", "31_5"),
        ("7", r"7 \text{ cm}^2", "7t"),
        ("7", "7 meters", "7h"),
        ("7ab", "7ba", "7"),
        ("3000000", r"3 \text{ million}", "3"),
        (r"1200\sqrt{3}", r"1{,}200\sqrt3", r"200\sqrt3"),
        ("(12,102)", "(12, 102)", "12102"),
        ("2.5", "2{,}5", "25"),
        (r"\frac{\sqrt{3}}{2}", "√3/2", "√(3/2)"),
        (r"2\pi\sqrt{7}", "2*pi*sqrt(7)", "2π"),
        ("x^2-1", "x² \u2212 1", "x³ \u2212 1"),
        ("-0.25", "-.25", "-25"),
        ("21", "21st", "22nd"),
        ("2, 5", "5 and 2", "5"),
    ],
)
@pytest.mark.parametrize("form", ["\\boxed{{{}}}", "\\boxed{{77}}\nThe answer is {}. Good luck."])
def test_formulas(gold, right, wrong, form):
    assert graded(form.format(right), answer=gold, kind="math").hidden_pass
    assert not graded(form.format(wrong), answer=gold, kind="math").hidden_pass


@pytest.mark.parametrize(
    ("reply", "extracted"),
    [
        ("The answer is 15 rather than $4^2$.", "15"),
        ("The answer is $5$ or $6$.", r"\left\{5, 6\right\}"),
        ("The answer is 3 over 4.", None),
        ("The answer is 2 million people.", "2000000"),
        ("Die Antwort ist 2,5.", "2.5"),
        ("Answer: the side is $8$, not $9$.", "8"),
        ("\\boxed{4}\nFinal answer: the area is $16$.", "16"),
        (r"$x = \boxed{5}$ or $x = \boxed{6}$", r"\left\{5, 6\right\}"),
        ("So the side is 2√3.", r"2 \sqrt{3}"),
        ("\\boxed{4}\nWe check the answer: $4 + 1 = 5$.", "4"),
        ("\\boxed{4}\nAnswer: $P$ has that area.", "4"),
        (r'{"answer": "\frac{1}{4}"}', "0.25"),
        (r'{"answer": "\\frac{1}{4}"}', "0.25"),
    ],
)
def test_a_formula_in_a_sentence(reply, extracted):
    assert graded(reply, kind="math").extracted == extracted


@pytest.mark.parametrize(
    ("reply", "passes"),
    [
        ("Answer: Quito, the capital of Ecuador", True),
        ("Answer: **Quito** \u2014 not Cuenca.", True),
        ("Quito (Ecuador)", True),
        ("It's Quito.", True),
        ("The capital is Quito, not Cuenca.", True),
        ("La réponse est « Quito ».", True),
        ("Quito, the old seat, lost to Cuenca.", False),
        ("Answer: Quito; Cuenca", False),
        ("Answer: Cuenca (not Quito)", False),
        ("Answer: Quito (or maybe Cuenca)", False),
        ("Answer: Quito - no, Cuenca", False),
        ("The capital is not Quito (a town).", False),
    ],
)
def test_a_remark_after_a_text(reply, passes):
    assert graded(reply, answer="Quito").hidden_pass is passes


@pytest.mark.parametrize(
    ("fields", "reply", "failure"),
    [
        ({"answer": 4}, "It is 5.", "wrong number"),
        ({"answer": 4}, "Quite a few.", "no single number could be read"),
        ({"answer": 4}, " ", "no answer"),
        ({"answer": 4, "visible": str.isdigit}, "Quite a few.", "isdigit returned False"),
        ({"answer": "A", "choices": BIRDS}, "B", "wrong choice"),
        ({"answer": "A", "choices": BIRDS}, "A bird.", "no single choice could be read"),
        ({"answer": "x", "kind": "math"}, r"\boxed{y}", "wrong formula"),
        ({"answer": "x", "kind": "math"}, r"\boxed{\frac{y}}", "no single formula could be read"),
        ({"answer": "Quito"}, "The capital is Cuenca.", "wrong short answer"),
        (
            {"answer": "Quito"},
            "Ecuador governs from Quito.",
            "no single short answer could be read",
        ),
        ({"answer": "Quito"}, "Quito, I think", "no single short answer could be read"),
    ],
)
def test_an_unreadable_answer_is_told_from_a_wrong_one(fields, reply, failure):
    verdict = graded(reply, **fields)
    assert verdict.failure.splitlines()[0] == failure
    assert verdict.unreadable is failure.endswith("could be read")


def test_a_formula_that_times_out_is_unreadable(monkeypatch):
    monkeypatch.setattr(formulas, "_remembered", lambda *_: TimeoutError)
    verdict = graded(r"\boxed{9^{9^9}}", answer="2", kind="math")
    assert (verdict.hidden_pass, verdict.timed_out, verdict.unreadable) == (False, True, True)


@given(
    words=st.lists(st.sampled_from(["Answer:", "is", "A", "B", "4", "5", "or", "owl", "\n", "."])),
    fields=st.sampled_from(
        [({}, 4, 5), ({"choices": BIRDS}, "A", "B"), ({"kind": "text"}, "owl", "wren")]
    ),
)
def test_what_is_read_does_not_depend_on_the_gold(words, fields):
    other, *golds = fields
    verdicts = [graded(" ".join(words), answer=gold, **other) for gold in golds]
    assert not any(verdict.hidden_pass and verdict.unreadable for verdict in verdicts)
    assert len({verdict.extracted for verdict in verdicts}) == 1


def test_the_shared_misread_replies(shared):
    lines = (shared / "cases" / "replies.jsonl").read_bytes().splitlines()
    cases = [case for case in map(json.loads, lines) if "answer" in case["task"]]
    verdicts = [graded(case["reply"], **case["task"]).hidden_pass for case in cases]
    assert verdicts == [case["hidden_pass"] for case in cases] != []
