import re

import pytest
from engines import job_of
from stand_in_servers import Chat, Sglang, Vllm

from pytest_thinkbudget.errors import ThinkBudgetError

JOBS = [
    job_of(suite="s", task=str(n), prompt=f"think {n}", sample=sample, budgets=(0, "unlimited"))
    for sample in (0, 1)
    for n in range(20, 32)
]
RIGHT = {
    (job_id, budget): f"saw {job.task if budget else 0}"
    for job_id, job in enumerate(JOBS)
    for budget in job.budgets
}


def tasks_seen(server):
    return {
        n for body in server.bodies for n in re.findall(r"think (\d+)", server.prompt_text(body))
    }


def answers(got):
    return {key: delivery.error or delivery.reply.answer for key, delivery in got.items()}


@pytest.mark.parametrize("kind", [Vllm, Chat])
def test_tasks_are_shared_and_each_stays_on_one_server(serve, engine, sweep, kind):
    servers = [serve(kind), serve(kind)]
    assert answers(sweep(engine(*servers), *JOBS)) == RIGHT
    first, second = map(tasks_seen, servers)
    assert not first & second
    assert min(len(first), len(second)) >= 3


@pytest.mark.parametrize("kind", [Vllm, Chat])
@pytest.mark.parametrize("how", ["stop", "500", "empty"])
def test_the_tasks_of_a_lost_server_move(serve, engine, sweep, kind, how):
    lost, kept = serve(kind), serve(kind)

    def lose(deliveries):
        if len(deliveries) >= 6:
            lost.fault = how
            if how == "stop":
                lost.stop()

    assert answers(sweep(engine(lost, kept, parallel=4), *JOBS, after_step=lose)) == RIGHT
    assert tasks_seen(lost) & tasks_seen(kept)


def test_a_mix_of_kinds_or_models_is_refused(serve, engine):
    with pytest.raises(ThinkBudgetError, match=r"differ in the kind \(vllm and sglang\)"):
        engine(serve(Vllm), serve(Sglang))
    with pytest.raises(ThinkBudgetError, match=r"differ in the kind \(chat and vllm\)"):
        engine(serve(Chat), serve(Vllm))
    with pytest.raises(ThinkBudgetError, match=r"differ in the model \(toy and other\)"):
        engine(serve(Vllm), serve(Vllm, models=["other"]))


def test_one_of_several_models_must_be_chosen(serve, engine):
    server = serve(Chat, models=["a:latest", "b:4b"])
    with pytest.raises(ThinkBudgetError, match=r"several models.*'a:latest', 'b:4b'"):
        engine(server)
    with pytest.raises(ThinkBudgetError, match="has no model 'b'"):
        engine(server, served_model="b")
    assert engine(server, served_model="a").info.name == "a:latest"
    assert {body["model"] for body in server.bodies} == {"a:latest"}


def test_a_dropped_server_is_mentioned_once(serve, engine, sweep):
    lost, kept = serve(Chat), serve(Chat)
    source = engine(lost, kept)
    lost.stop()
    sweep(source, *JOBS[:4])
    assert [lost.url in note for note in source.notes] == [True]
