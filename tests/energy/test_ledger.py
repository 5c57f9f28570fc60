"""Sharing out: conservation, phases, batches, and what is unknown."""

import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from virtual_time import POLL_SECONDS, Bench

from pytest_thinkbudget.energy.figures import Cost, add_costs
from pytest_thinkbudget.energy.ledger import Account
from pytest_thinkbudget.energy.ledger_choice import open_ledger
from pytest_thinkbudget.energy.meters.meter import Counter, Domain, Gauge, Meter

RANGE_UJ = 2_000_000_000
HALF_THE_MACHINE = max(1, os.cpu_count() / 2)


def counter(bench, joules_at, tick_seconds=POLL_SECONDS, name="chip"):
    """A wrapping counter that shows `joules_at(time)` as of its latest tick."""

    def read_total():
        ticked_at = bench.now // tick_seconds * tick_seconds
        return round(joules_at(ticked_at) * 1e6 + RANGE_UJ * 0.99) % RANGE_UJ

    return Domain(name, Counter(read_total, 1e-6, RANGE_UJ))


def steady(watts=40, tick_seconds=POLL_SECONDS, **options):
    bench = Bench()
    domain = counter(bench, lambda now: watts * now, tick_seconds)
    bench.open(Meter("test", [domain], covers_cpu=True), **options)
    return bench


def between_ticks(joules_at, tick_seconds, now):
    before = now // tick_seconds * tick_seconds
    slope = (joules_at(before + tick_seconds) - joules_at(before)) / tick_seconds
    return joules_at(before) + slope * (now - before)


# Each step: its length, the weight of each of five sequences in it, and perhaps a fork.
STEPS = st.lists(
    st.tuples(
        st.sampled_from([2e-5, 0.003, 0.04, 0.7, 9.0]),
        st.dictionaries(st.integers(0, 4), st.sampled_from([0.0, 0.5, 1.0, 300.0])),
        st.none() | st.tuples(st.integers(0, 4), st.integers(0, 4)),
    ),
    min_size=1,
    max_size=25,
)
DOMAINS = st.lists(
    st.tuples(st.floats(1, 300), st.sampled_from([1 / 32, 1 / 8, 1 / 2, 2])), min_size=1, max_size=3
)


@given(STEPS, DOMAINS)
def test_joules_are_conserved_over_overlaps_forks_and_ticks(steps, domains):
    bench = Bench()
    curves = [
        (lambda now, watts=watts: watts * (now + 0.9 * math.sin(now)), tick_seconds)
        for watts, tick_seconds in domains
    ]
    ledger = bench.open(Meter("test", [counter(bench, *curve) for curve in curves], True))

    def truth(start, end):
        return sum(between_ticks(*c, end) - between_ticks(*c, start) for c in curves)

    replies = [[Account("replies")] for _ in range(5)]
    due = {reply[0]: 0.0 for reply in replies}
    for seconds, weights, fork in steps:
        start = bench.now
        bench.sleep(seconds)
        ledger.spend([(replies[n][-1], weight) for n, weight in weights.items()], len(weights))
        for n, weight in weights.items():
            share = weight / sum(weights.values()) if any(weights.values()) else 1 / len(weights)
            due[replies[n][-1]] += share * truth(start, bench.now)
        if fork:
            prefix = replies[fork[0]]
            for n in fork:
                replies[n] = [*prefix, Account("replies")]
                due[replies[n][-1]] = 0.0
    ended_at = bench.now
    report = ledger.report()

    def close_to(joules):
        return pytest.approx(joules, abs=1e-3)

    assert report.seconds == pytest.approx(ended_at - bench.opened_at)
    assert report.total_joules == close_to(truth(bench.opened_at, ended_at))
    assert sum(report.joules_by_use.values()) == pytest.approx(report.total_joules)
    assert report.joules_by_use.get("replies", 0) == pytest.approx(sum(a.joules for a in due))
    for reply in replies:
        cost = ledger.cost([(account, "thought", 1.0) for account in reply])
        assert cost.joules is None or cost.joules > 0
        assert (cost.joules or 0) == close_to(sum(due[account] for account in reply))


def test_a_reply_is_split_into_phases_and_may_take_part_of_an_account():
    bench = steady(watts=40)
    prefill, thought, answer = bench.work(0.5), bench.work(2), bench.work(0.25)
    bench.cost(answer)
    parts = [(prefill, "prefill", 1), (thought, "thought", 0.5), (answer, "answer", 1)]
    cost = bench.ledger.cost(parts)
    figures = (cost.prefill_joules, cost.thought_joules, cost.answer_joules, cost.joules)
    assert figures == pytest.approx((20, 40, 10, 70))
    assert (cost.seconds, cost.basis, cost.batch) == (1.75, "measured", None)


def test_a_batch_is_labelled_as_shared_with_its_mean_size():
    bench = steady(watts=40)
    ours, other = Account("replies"), Account("replies")
    bench.sleep(1)
    bench.ledger.spend([(ours, 1), (other, 3)], in_flight=4)
    bench.sleep(1)
    bench.ledger.spend([(ours, 1)])
    cost = bench.cost(ours)
    assert (cost.joules, cost.seconds) == pytest.approx((50, 1.25))
    assert (cost.basis, cost.batch, bench.ledger.report().basis) == ("shared", 2.5, "shared")


def test_loading_and_waiting_are_charged_to_no_reply():
    bench = steady(watts=40)
    bench.sleep(3)
    bench.ledger.spend([(Account("loading"), 1)])
    reply = bench.work(1)
    bench.sleep(2)
    bench.ledger.rest()
    by_use = bench.ledger.report().joules_by_use
    assert by_use == pytest.approx({"loading": 120, "replies": 40, "between": 80})
    assert bench.cost(reply).joules == pytest.approx(40)


@pytest.mark.parametrize("waits", ["report", "check_idle"])
def test_the_ledgers_own_waiting_is_not_charged_to_the_next_reply(waits):
    bench = steady(watts=40, tick_seconds=2)
    bench.work(0.1)
    getattr(bench.ledger, waits)()
    assert bench.cost(bench.work(0.5)).joules == pytest.approx(20)


def test_a_window_shorter_than_a_tick_waits_for_it_and_gets_its_part():
    bench = steady(watts=40, tick_seconds=2)
    account = bench.work(0.001)
    assert not bench.ledger.is_priced([account])
    assert bench.ledger.cost([(account, "answer", 1)]).joules is None
    assert bench.cost(account).joules == pytest.approx(0.04)


def test_work_that_took_no_time_spoils_nothing():
    bench = steady()
    assert bench.cost(bench.work(0)) == Cost()
    bench.work(1)
    assert bench.ledger.report().total_joules == pytest.approx(40)


def test_one_frozen_domain_makes_joules_unknown_until_it_moves_again():
    bench = Bench()
    stalls = counter(bench, lambda now: 10 * (3 if 3 < now < 20 else now), name="dram")
    ledger = bench.open(Meter("test", [counter(bench, lambda now: 40 * now), stalls], True))
    before, during = bench.work(2), bench.work(2)
    assert bench.cost(during) == Cost(seconds=2)
    assert ledger.is_priced([bench.work(1)])  # no reply waits for a counter known to be frozen
    bench.work(15)
    after = bench.work(1)
    assert (bench.cost(before).joules, bench.cost(after).joules) == pytest.approx((100, 50))
    assert ledger.cost([(before, "thought", 1), (during, "answer", 1)]) == Cost(seconds=4)
    report = ledger.report()
    assert (report.total_joules, report.basis, report.joules_by_use) == (None, None, {})
    assert report.note == "joules are missing for part of the run (dram: its counter is frozen)"


def test_a_suspended_run_may_have_missed_wraps_so_that_time_is_unknown():
    bench = steady()
    bench.suspend(600)
    assert bench.cost(bench.work(1)).joules is None
    assert "no reading for 600 s" in bench.ledger.report().note


def test_a_lagging_gauge_is_moved_back_to_the_work_that_drew_the_power():
    bench = Bench()
    gauge = Gauge(lambda: 200 if 10 <= bench.now - 3 < 14 else 20)
    bench.open(Meter("test", [Domain("card", gauge, lag_seconds=3)], covers_cpu=False))
    bench.sleep(10 - bench.now)
    bench.ledger.rest()
    assert bench.cost(bench.work(4)).joules == pytest.approx(800, rel=0.01)


def test_idle_power_holds_none_of_the_work_and_is_not_subtracted():
    bench = Bench()
    domain = counter(bench, lambda now: 5 * now + 95 * min(max(now - 10, 0), 3), tick_seconds=2)
    ledger = bench.open(Meter("test", [domain], covers_cpu=True))
    ledger.check_idle()
    bench.sleep(10 - bench.now)
    ledger.rest()
    reply = bench.work(2)
    bench.work(1)
    ledger.check_idle()
    report = ledger.report()
    assert (report.idle_before.watts, report.idle_after.watts) == pytest.approx((5, 5))
    assert bench.cost(reply).joules == pytest.approx(200)


def test_other_programs_flag_the_replies_that_they_disturb():
    bench = steady()
    assert not bench.ledger.check_idle().busy
    quiet = bench.work(10)
    bench.other_cores = HALF_THE_MACHINE
    disturbed = bench.work(10)
    assert bench.ledger.check_idle().busy
    bench.other_cores = 0
    later = bench.work(10)
    assert [bench.cost(account).busy for account in (quiet, disturbed, later)] == [0, 1, 0]
    assert bench.ledger.report().busy


def test_a_blip_does_not_flag_a_long_run():
    bench = steady()
    bench.other_cores = HALF_THE_MACHINE
    bench.work(2)
    bench.other_cores = 0
    bench.work(60)
    assert not bench.ledger.report().busy


def test_a_local_servers_own_work_does_not_make_the_machine_busy():
    bench = steady(only_at_rest=True)
    bench.ledger.check_idle()
    bench.other_cores = HALF_THE_MACHINE
    assert not bench.cost(bench.work(10)).busy
    assert bench.ledger.check_idle().busy


@given(st.lists(st.integers(1, 500), min_size=1, max_size=8))
def test_simulated_costs_do_not_depend_on_batching(tokens):
    together, alone = (open_ledger("auto", "nothing", simulated=True) for _ in range(2))
    batch = [(Account("replies"), count) for count in tokens]
    together.spend(batch, len(batch))
    for account, count in batch:
        single = Account("replies")
        for _ in range(count):
            alone.spend([(single, 1)])
        alone.rest()
        expected = Cost(
            seconds=count / 64,
            latency=count / 64,
            joules=count / 4,
            answer_joules=count / 4,
            basis="simulated",
        )
        assert alone.cost([(single, "answer", 1)]) == expected
        assert together.cost([(account, "answer", 1)]) == expected
    assert together.report() == alone.report()
    assert "SIMULATED" in alone.describe()


def test_several_calls_add_up_and_are_shared_if_any_was():
    alone = Cost(seconds=2, joules=8, prefill_joules=1, answer_joules=7, basis="measured")
    shared = Cost(
        seconds=0.5, joules=2, thought_joules=1, answer_joules=1, basis="shared", batch=4, busy=True
    )
    assert add_costs([alone, shared]) == Cost(
        seconds=2.5,
        joules=10,
        prefill_joules=1,
        thought_joules=1,
        answer_joules=8,
        basis="shared",
        batch=2.5,
        busy=True,
    )
    assert add_costs([alone]) == alone
    assert add_costs([shared]) == shared


def test_several_calls_are_unknown_if_any_is():
    assert add_costs([Cost(seconds=1, joules=8, basis="measured"), Cost(seconds=1)]) == Cost(
        seconds=2
    )
    assert add_costs([]) == Cost()
