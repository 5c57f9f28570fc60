"""A server stops when a job is cancelled, and rests when the engine is paused."""

import time

import pytest
from engines import job_of
from projects import wait_for
from stand_in_servers import Chat, Vllm

from pytest_thinkbudget.engine.backends.servers import fleet
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.inference.client import Engine
from pytest_thinkbudget.inference.source import ReplySource

KINDS = pytest.mark.parametrize("kind", [Vllm, Chat])


@KINDS
def test_cancelling_hangs_up(serve, engine, kind):
    server = serve(kind)
    runner = engine(server)
    server.faults = ["stall"]
    runner.queue.add(0, job_of("think 30", budgets=("unlimited",)))
    while not server.stalled.is_set():
        runner.step()
    runner.cancel(0)
    assert server.hung_up.wait(10)
    assert not runner.has_work()


@KINDS
def test_a_pause_begins_once_the_server_rests_and_its_work_is_all_booked(serve, kind):
    server = serve(kind)
    engine = Engine(Settings(model=server.url, meter="watts:100", parallel=1))
    wait_for(lambda: not server.in_flight)  # It hangs up on the requests that try the switches.
    server.bodies, server.seconds_per_event = [], 0.01
    source = ReplySource(engine)
    jobs = [job_of(f"think {90 + number}", budgets=("unlimited",)) for number in range(2)]
    source.prefetch(jobs)
    wait_for(lambda: server.bodies)
    hold_id = engine.hold(measure=False)
    requests = len(server.bodies)
    assert server.in_flight == 0
    time.sleep(0.5)
    assert len(server.bodies) == requests
    engine.release(hold_id)
    replies = [source.get(job, "unlimited") for job in jobs]
    engine.close()
    assert [reply.answer for reply in replies] == ["saw 90", "saw 91"]
    least_seconds = 0.01 * (30 if kind is Vllm else 90)  # one event for three tokens, or for one
    assert all(reply.cost.joules >= 100 * least_seconds for reply in replies)


def test_a_fleet_does_not_remember_every_prompt(serve, engine, sweep, monkeypatch):
    monkeypatch.setattr(fleet, "_MOST_HOMES", 3)
    runner = engine(serve(Chat))
    sweep(runner, *(job_of(f"think {number}", budgets=(0,)) for number in range(9)))
    assert len(runner._fleet._homes) == 3
