"""Holds finished replies until the meter has ticked, and puts on each what it would cost alone."""

from collections import deque
from itertools import chain

from msgspec.structs import replace

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import TOTALS, Amounts, Cost, add_costs
from pytest_thinkbudget.energy.ledger import Ledger, Part
from pytest_thinkbudget.engine.branch import Deliver, Probed
from pytest_thinkbudget.engine.jobs import Delivery, Delta, Job, Probe, Reply
from pytest_thinkbudget.errors import ModelGoneError, PromptError, ThinkBudgetError


class Outbox:
    """First in, first out, so that a job's error cannot overtake its replies."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._held: deque[Delivery | tuple[int, Job, Deliver]] = deque()
        self._deltas: list[Delivery] = []

    def add(self, job_id: int, job: Job, finished: Deliver) -> None:
        self._held.append((job_id, job, finished))

    def add_delta(self, job_id: int, delta: Delta) -> None:
        """It has no cost, and so waits for nothing."""
        self._deltas.append(Delivery(job_id, (), delta=delta))

    def fail(self, job_id: int, budgets: tuple[Budget, ...], error: ThinkBudgetError) -> None:
        if isinstance(error, ModelGoneError):
            raise error
        self._held.append(
            Delivery(
                job_id, budgets, error=str(error), blames_prompt=isinstance(error, PromptError)
            )
        )

    def collect(self) -> list[Delivery]:
        deliveries, self._deltas = self._deltas, []
        while self._held:
            if not isinstance(first := self._held[0], Delivery):
                job_id, job, finished = first
                parts = chain(finished.parts, *(each.parts for each in finished.probes or ()))
                if not self._ledger.is_priced([part.account for part in parts]):
                    break
                first = Delivery(job_id, finished.budgets, self._priced(finished, job))
            deliveries.append(first)
            self._held.popleft()
        return deliveries

    def _priced(self, finished: Deliver, job: Job) -> Reply:
        # A thought that was carried on was paid for when it was first generated.
        share = finished.carried_share
        carried = [_scaled(job.earlier.thought_cost, share)] if job.earlier and share else []

        def cost_of(parts: list[Part]) -> Cost:
            cost = self._ledger.cost(parts)
            return _scaled(add_costs([cost, *carried]) if carried else cost, 1)

        def priced(each: Probed) -> Probe:
            if not each.parts:
                return each.probe
            own, thought = _scaled(self._ledger.cost(each.parts), 1), cost_of(each.thought_parts)
            amounts = {
                prefix + name: getattr(cost, name)
                for prefix, cost in (("", own), ("thought_", thought))
                for name in TOTALS
            }
            return replace(each.probe, **amounts)

        thinking = [part for part in finished.parts if part.phase == "thought"]
        return replace(
            finished.reply,
            cost=cost_of(finished.parts),
            thought_cost=cost_of(thinking) if thinking else add_costs(carried),
            probes=None if finished.probes is None else tuple(map(priced, finished.probes)),
        )


def _scaled(cost: Cost, factor: float) -> Cost:
    """Rounded too, so that the order of the additions leaves no trace in a record."""
    amounts = ((name, getattr(cost, name)) for name in Amounts.__struct_fields__)
    return replace(cost, **{name: float(f"{x * factor:.12g}") for name, x in amounts if x})
