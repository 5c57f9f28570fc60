"""`watts:N`: a power that the user states, times the engine's time."""

from pytest_thinkbudget.energy.busy import BusyWatch
from pytest_thinkbudget.energy.ledger import Ledger, Shares


class EstimatedLedger(Ledger):
    basis = "estimated"

    def __init__(self, watts: float, watch: BusyWatch | None = None) -> None:
        super().__init__(watch=watch)
        self.meter = f"ESTIMATE ({watts:g} W times the time; nothing is measured)"
        self._watts = watts

    def _price(self, shares: Shares, weight: float, seconds: float) -> None:
        self._charge(shares, self._watts * seconds / weight)
