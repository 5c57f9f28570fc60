"""Puts on a finished reply what it would have cost alone."""

from msgspec.structs import replace

from pytest_thinkbudget.energy.figures import Cost, add_costs
from pytest_thinkbudget.energy.ledger import Ledger
from pytest_thinkbudget.engine.branch import Deliver
from pytest_thinkbudget.engine.jobs import Job, Reply

_AMOUNTS = ("seconds", "joules", "prefill_joules", "thought_joules", "answer_joules")


def priced(finished: Deliver, job: Job, ledger: Ledger) -> Reply:
    thinking = [part for part in finished.parts if part[1] == "thought"]
    cost = ledger.cost(finished.parts)
    thought_costs = [ledger.cost(thinking)] if thinking else []
    if job.earlier and finished.carried_share:
        # A thought that was carried on was paid for when it was first generated.
        thought_costs.append(_scaled(job.earlier.thought_cost, finished.carried_share))
        cost = add_costs([cost, thought_costs[-1]])
    return replace(finished.reply, cost=_scaled(cost, 1), thought_cost=add_costs(thought_costs))


def _scaled(cost: Cost, factor: float) -> Cost:
    """Rounded too, so that the order of the additions leaves no trace in a record."""
    amounts = ((name, getattr(cost, name)) for name in _AMOUNTS)
    return replace(cost, **{name: float(f"{x * factor:.12g}") for name, x in amounts if x})
