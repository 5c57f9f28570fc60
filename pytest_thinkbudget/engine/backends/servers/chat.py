"""Replies from servers that offer only chat: thinking off, or on with no budget."""

import sys
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.ledger import Account, Ledger, Part
from pytest_thinkbudget.engine.backends.servers.chat_endpoint import ChatEndpoint
from pytest_thinkbudget.engine.backends.servers.fleet import Fleet
from pytest_thinkbudget.engine.backends.servers.network import Network, result_of, wait_briefly
from pytest_thinkbudget.engine.branch import Deliver
from pytest_thinkbudget.engine.jobs import Delivery, Job, JobQueue, Reply, TokenCount
from pytest_thinkbudget.engine.pricing import Outbox
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.errors import ThinkBudgetError


@dataclass
class _Request:
    job_id: int
    job: Job
    budget: Budget
    account: Account = field(default_factory=lambda: Account("replies"))


class ChatServer:
    kept_thoughts: int | None = None

    def __init__(
        self,
        network: Network,
        endpoints: list[ChatEndpoint],
        info: ModelInfo,
        settings: Settings,
        ledger: Ledger,
    ) -> None:
        self.info = info
        self.queue = JobQueue()
        self.tokens = TokenCount(read=None)
        self._network = network
        self._endpoints = endpoints
        self._fleet = Fleet(endpoints)
        self.notes = self._fleet.notes
        self.notes += dict.fromkeys(note for each in endpoints for note in each.sampling_notes())
        self.ledger = ledger
        self._outbox = Outbox(ledger)
        self._parallel = settings.parallel or sum(endpoint.slots for endpoint in endpoints)
        self._next: deque[_Request] = deque()
        self._running: dict[Future[Reply], _Request] = {}

    def check(self, budget: Budget) -> None:
        if budget.cuts:
            raise ThinkBudgetError(
                f"Budget {budget} cannot be forced on {self.info.name}: its server offers only "
                "chat, with no token ids, so a thought cannot be cut and carried on. Use --budget "
                f"unlimited, with --think-policy fallback:{budget} for a cap, or serve the model "
                "with llama-server, vLLM or SGLang (0.5.17 or later)."
            )
        for endpoint in self._endpoints:
            if refusal := endpoint.refusal(thinking=budget.thinks):
                raise ThinkBudgetError(refusal)

    def cancel(self, job_id: int) -> None:
        self.queue.discard(job_id)
        self._next = deque(request for request in self._next if request.job_id != job_id)
        for future, request in list(self._running.items()):
            if request.job_id == job_id:
                del self._running[future]
                future.cancel()  # which hangs up, so the server stops

    def has_work(self) -> bool:
        return bool(self.queue or self._next or self._running)

    def step(self, width: int = sys.maxsize) -> None:
        while (self._next or (self.queue and len(self._running) < width)) and (
            len(self._running) < self._parallel
        ):
            if not self._next:
                job_id, job = self.queue.pop()
                self._next.extend(_Request(job_id, job, budget) for budget in job.budgets)
            request = self._next.popleft()
            self._running[self._network.submit(self._answer(request))] = request
        self.drain()

    def drain(self) -> bool:
        if not self._running:
            return True
        wait_briefly(self._running)
        accounts = [request.account for request in self._running.values()]
        self.ledger.spend([(account, 1.0) for account in accounts], len(accounts), accounts)
        for future in [future for future in self._running if future.done()]:
            self._finish(self._running.pop(future), future)
        return False

    def collect(self) -> list[Delivery]:
        return self._outbox.collect()

    def forget_prefixes(self) -> None:
        """The cache is the server's."""

    def close(self) -> None:
        self._network.close()

    async def _answer(self, request: _Request) -> Reply:
        self.check(request.budget)
        job, thinking = request.job, request.budget.thinks
        return await self._fleet.generate(job, lambda e: e.reply(job, thinking=thinking))

    def _finish(self, request: _Request, future: Future[Reply]) -> None:
        try:
            reply = result_of(future)
        except ThinkBudgetError as error:
            self._outbox.fail(request.job_id, (request.budget,), error)
            return
        self.tokens.add(0, reply.tokens)
        finished = Deliver((request.budget,), reply, [Part(request.account, "whole")], 0.0)
        self._outbox.add(request.job_id, request.job, finished)
