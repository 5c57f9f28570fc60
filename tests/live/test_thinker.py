from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from pytest_thinkbudget import Task, ThinkBudgetError, Thinker
from pytest_thinkbudget.inference.host import Host


def test_a_passing_draft_is_committed_and_a_failing_one_escalates():
    with Thinker("stub", "escalate:0,32") as thinker:
        easy = thinker.ask("Anything?", check=lambda answer: True)
        hard = thinker.ask("Anything?", check=lambda answer: False)
    assert (easy.budget, easy.attempts, easy.think_tokens, easy.passed_check) == (0, 1, 0, True)
    assert (hard.budget, hard.attempts, hard.think_tokens, hard.passed_check) == (32, 2, 32, False)
    assert hard.tokens > easy.tokens + 32
    assert hard.joules > easy.joules
    assert (hard.simulated, hard.joules_basis) == (True, "simulated")


def test_asserts_as_the_check_run_the_answers_code():
    with Thinker("stub", "escalate:0,1024,1024") as thinker:
        results = [thinker.ask(f"Write f, take {n}.", "assert f(2) == 4") for n in range(8)]
    assert any(result.passed_check and result.budget == 0 for result in results)
    assert any(result.attempts > 1 for result in results)


def test_threads_and_batches_get_the_answers_of_single_questions(tiny_model):
    prompts = [f"question {number}" for number in range(6)]
    with Thinker(tiny_model("llama"), "fixed:8", answer_limit=12, threads=1) as thinker:
        alone = [thinker.ask(prompt).answer for prompt in prompts]
        with ThreadPoolExecutor(6) as pool:
            assert [result.answer for result in pool.map(thinker.ask, prompts)] == alone
        batch = thinker.ask_all(Task(id=p, prompt=p, kind="text") for p in prompts)
    assert [result.answer for result in batch] == alone
    assert len(set(alone)) > 1


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (("stub", "oracle:0,8"), {}, "cannot run live"),
        (("stub", "fixed:8"), {"answer_limit": 0}, "answer_limit: 0 cannot be used"),
        (("stub", "fixed:8"), {"max_tokens": 9}, "'max_tokens' is not a setting"),
        (("stub", "escalate:0,8"), {}, "goes by a check, and none was given"),
        (("stub", "confident:0,8"), {}, "no fitted rule"),
    ],
)
def test_misuse_is_named_and_leaves_no_process(arguments, settings, message):
    before = psutil.Process().children()
    with pytest.raises(ThinkBudgetError, match=message), Thinker(*arguments, **settings) as thinker:
        thinker.ask("Anything?")
    assert psutil.Process().children() == before


def test_code_with_no_visible_test_is_answered_unchecked():
    with Thinker("stub", "fixed:0") as thinker:
        [result] = thinker.ask_all([Task(id=1, prompt="Write f.", hidden="assert f(1) == 2")])
    assert (result.passed_check, "def f" in result.answer) == (None, True)


def test_a_policy_that_carries_thoughts_on_reads_no_prompt_twice():
    def tokens_read(policy):
        with Thinker("stub", policy) as thinker:
            results = thinker.ask_all(
                Task(id=n, prompt=f"{n} " + "words " * 300, visible=lambda answer: False)
                for n in range(100)
            )
            assert {result.budget for result in results} == {32}
            return thinker._engine.call(Host.spent).tokens.read

    assert tokens_read("continue:8,16,32") < 1.1 * tokens_read("fixed:32")
