"""The stub model's ledger. It ignores the clock, so its figures do not depend on the batching."""

from collections.abc import Iterable

from pytest_thinkbudget.energy.ledger import Account, Ledger, Shares

# Powers of two: their sums are exact in any order.
JOULES_PER_TOKEN = 1 / 4
SECONDS_PER_TOKEN = 1 / 64


class SimulatedLedger(Ledger):
    meter = f"SIMULATED ({JOULES_PER_TOKEN} J a token)"
    basis = "simulated"

    def spend(self, shares: Shares, in_flight: int = 1, waiting: Iterable[Account] = ()) -> None:
        for account, tokens in shares:
            account.seconds += tokens * SECONDS_PER_TOKEN
            account.wait_seconds = account.seconds
            self.seconds_by_use[account.use] += tokens * SECONDS_PER_TOKEN
        self._charge(shares, JOULES_PER_TOKEN)
