"""Every kind of server against every way of failing."""

import email.utils
import socket
import threading
import time

import pytest
from engines import job_of
from stand_in_servers import Chat, Sglang, Vllm

from pytest_thinkbudget.engine.backends.servers.failures import FAULT_TRIES
from pytest_thinkbudget.errors import ThinkBudgetError

JOB = job_of(prompt="think 30", budgets=("unlimited",))
RIGHT = ("saw 30", 40)
STALL_SECONDS = 0.6
MESSAGES = {
    "500": "HTTP 500",
    "drop": "dropped the connection",
    "drop half-way": "dropped the connection",
    "end half-way": "broke off its reply",
    "error half-way": "out of memory",
    "abort": "broke off its reply",
    "empty": "empty reply",
    "over": "more than the limit",
}


@pytest.fixture(params=[Vllm, Sglang, Chat])
def server(request, serve):
    return serve(request.param)


@pytest.fixture
def source(server, engine):
    return engine(server, thought_limit=50, answer_limit=50)


def outcome(got):
    delivery = got[0, "unlimited"]
    return delivery.error or (delivery.reply.answer, delivery.reply.tokens)


@pytest.mark.parametrize("fault", MESSAGES)
def test_a_fault_is_retried_and_if_it_lasts_is_an_error(server, source, sweep, fault):
    server.faults = [fault] * (FAULT_TRIES - 1)
    assert outcome(sweep(source, JOB)) == RIGHT
    server.faults = [fault] * FAULT_TRIES
    assert MESSAGES[fault] in outcome(sweep(source, JOB))
    assert outcome(sweep(source, JOB)) == RIGHT


@pytest.mark.parametrize("stall", ["stall", "stall half-way"])
def test_a_stalled_request_is_hung_up_on_and_sent_again(server, engine, sweep, stall):
    source = engine(server, stall_seconds=STALL_SECONDS)
    server.faults = [stall]
    assert outcome(sweep(source, JOB)) == RIGHT
    assert server.hung_up.wait(10)


def test_a_server_that_stays_stalled_ends_the_run(server, engine, sweep):
    source = engine(server, stall_seconds=STALL_SECONDS / 2)
    server.fault = "stall"
    with pytest.raises(ThinkBudgetError, match=r"No server is left.*--think-stall-seconds"):
        sweep(source, JOB)


def test_a_slow_reply_and_one_queued_behind_it_are_no_stall(serve, engine, sweep):
    class OneAtATime(Chat):
        turn = threading.Lock()

        def finish_request(self, request, client_address):
            self.RequestHandlerClass = Queueing
            super().finish_request(request, client_address)

    server = serve(OneAtATime)

    class Queueing(server.RequestHandlerClass):
        def generate(self, body, fault):
            with server.turn:
                super().generate(body, fault)

    source = engine(server, stall_seconds=STALL_SECONDS)
    server.bodies, server.seconds_per_event = [], STALL_SECONDS / 25
    assert outcome(sweep(source, JOB, JOB)) == RIGHT
    assert len(server.bodies) == 2


def test_a_busy_server_is_asked_for_longer_than_a_faulty_one(server, source, sweep):
    server.faults = ["429"] * (FAULT_TRIES + 2)
    assert outcome(sweep(source, JOB)) == RIGHT


def test_retry_after_is_honoured(server, source, sweep):
    server.arrivals, server.faults, server.retry_after = [], ["429"], "0.3"
    assert outcome(sweep(source, JOB)) == RIGHT
    assert server.arrivals[1] - server.arrivals[0] >= 0.3


@pytest.mark.parametrize("as_date", [False, True])
def test_a_retry_after_beyond_the_stall_limit_is_not_waited_for(server, source, sweep, as_date):
    date = email.utils.formatdate(time.time() + 3600, usegmt=True)
    server.bodies, server.fault, server.retry_after = [], "429", date if as_date else "3600"
    with pytest.raises(ThinkBudgetError, match=r"HTTP 429.*stays busy"):
        sweep(source, JOB)
    assert len(server.bodies) == 1


def test_a_refusal_is_not_retried_and_is_quoted_as_plain_text(server, source, sweep):
    server.bodies, server.faults = [], ["400"]
    assert "HTTP 400: ?[2Jno" in outcome(sweep(source, JOB))
    assert len(server.bodies) == 1


def test_a_prompt_that_the_server_chokes_on_fails_alone(server, source, sweep):
    server.poison = "think 30"
    got = sweep(source, JOB, job_of(prompt="think 7", budgets=("unlimited",)))
    assert "HTTP 500" in outcome(got)
    assert got[1, "unlimited"].reply.answer == "saw 7"


def test_a_prompt_that_the_server_shortened_is_an_error(serve, engine, sweep):
    server = serve(Vllm)
    server.faults = ["truncated"] * FAULT_TRIES
    assert "tokens of a prompt of" in outcome(sweep(engine(server), JOB))


def test_a_server_that_stops_ends_the_run(server, source, sweep):
    server.faults = ["stall"]

    def stop_once_asked(_):
        if server.stalled.is_set():
            server.stop()

    with pytest.raises(ThinkBudgetError, match=r"No server is left.*cannot be reached"):
        sweep(source, JOB, after_step=stop_once_asked)


def test_closing_hangs_up_on_requests_in_flight(server, source):
    server.faults = ["stall"]
    source.queue.add(0, JOB)
    while not server.stalled.is_set():
        source.step()
    source.close()
    assert server.hung_up.wait(10)
    assert "thinkbudget-network" not in [thread.name for thread in threading.enumerate()]


def test_nothing_listening_is_one_clear_message(engine):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(ThinkBudgetError, match=r"cannot be reached.*Start it"):
            engine(f"http://127.0.0.1:{reserved.getsockname()[1]}")
