"""The real metered ledger on a clock that the test moves, so that its figures are exact."""

from pytest_thinkbudget.energy.busy import BusyWatch, CpuUse
from pytest_thinkbudget.energy.ledger import Account
from pytest_thinkbudget.energy.metered import MeteredLedger
from pytest_thinkbudget.energy.poller import Poller

POLL_SECONDS = 1 / 32


class Bench:
    """Set `meter` going with `open`. `hardware(now)` is called just before every reading."""

    def __init__(self):
        self.now = 0.0
        self.other_cores = 0.0  # what other programs use
        self.hardware = lambda now: None
        self._others_seconds = 0.0
        self._polls = 0

    def open(self, meter, only_at_rest=False):
        self.poller = Poller(meter)
        while not all(trace.has_ticked for trace in self.poller.traces):
            assert self.now < 10, "a domain never ticked"
            self.sleep(POLL_SECONDS)
        self.opened_at = self.now
        watch = BusyWatch(lambda: CpuUse(self.now, self._others_seconds), only_at_rest)
        self.ledger = MeteredLedger([self.poller], watch, clock=lambda: self.now, sleep=self.sleep)
        return self.ledger

    def sleep(self, seconds):
        until = self.now + seconds
        while (self._polls + 1) * POLL_SECONDS <= until:
            self._polls += 1
            self.now = self._polls * POLL_SECONDS
            self.hardware(self.now)
            for trace in self.poller.traces:
                trace.sample(self.now)
        self.now = until
        self._others_seconds += self.other_cores * seconds

    def suspend(self, seconds):
        """Time passes, and nothing is read."""
        self.now += seconds
        self._polls += int(seconds / POLL_SECONDS)

    def work(self, seconds):
        """The account of one step taken alone."""
        account = Account("replies")
        self.sleep(seconds)
        self.ledger.spend([(account, 1.0)])
        return account

    def cost(self, account):
        """Wait for it to settle, as the engine does."""
        deadline = self.now + 10
        while not self.ledger.is_priced([account]):
            assert self.now < deadline, "the account never settled"
            self.sleep(POLL_SECONDS)
            self.ledger.rest()
        return self.ledger.cost([(account, "answer", 1.0)])
