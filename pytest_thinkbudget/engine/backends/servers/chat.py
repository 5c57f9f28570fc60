"""Replies from servers that offer only chat: thinking off, or on with no budget."""

import time
from concurrent.futures import Future
from dataclasses import dataclass

import msgspec

from pytest_thinkbudget.budgets import UNLIMITED, Budget
from pytest_thinkbudget.energy.figures import Cost
from pytest_thinkbudget.engine.backends.servers.chat_endpoint import ChatEndpoint
from pytest_thinkbudget.engine.backends.servers.fleet import Fleet
from pytest_thinkbudget.engine.backends.servers.network import Network, result_of, wait_briefly
from pytest_thinkbudget.engine.jobs import Delivery, Job, Reply
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.errors import ModelGoneError, ThinkBudgetError


@dataclass
class _Request:
    job_id: int
    job: Job
    budget: Budget
    seconds: float = 0.0  # its share of the wall clock so far


class ChatServer:
    def __init__(
        self, network: Network, endpoints: list[ChatEndpoint], info: ModelInfo, settings: Settings
    ) -> None:
        self.info = info
        self.generated_tokens = 0
        self._network = network
        self._endpoints = endpoints
        self._fleet = Fleet(endpoints)
        self.notes = self._fleet.notes
        self._parallel = settings.parallel or sum(endpoint.slots for endpoint in endpoints)
        self._waiting: list[_Request] = []
        self._running: dict[Future[Reply], _Request] = {}
        self._clocked_until = time.perf_counter()

    def check(self, budget: Budget) -> None:
        if budget not in (0, UNLIMITED):
            raise ThinkBudgetError(
                f"Budget {budget} cannot be forced on {self.info.name}: its server offers only "
                "chat, with no token ids, so a thought cannot be cut and carried on. Use --budget "
                f"unlimited, with --think-policy fallback:{budget} for a cap, or serve the model "
                "with llama-server, vLLM or SGLang."
            )
        for endpoint in self._endpoints:
            if refusal := endpoint.refusal(thinking=budget != 0):
                raise ThinkBudgetError(refusal)

    def add(self, job_id: int, job: Job, *, urgent: bool = False) -> None:
        place = 0 if urgent else len(self._waiting)
        self._waiting[place:place] = [_Request(job_id, job, budget) for budget in job.budgets]

    def cancel(self, job_id: int) -> None:
        self._waiting = [request for request in self._waiting if request.job_id != job_id]

    def has_work(self) -> bool:
        return bool(self._waiting or self._running)

    def step(self) -> list[Delivery]:
        self._share_out_time()
        while self._waiting and len(self._running) < self._parallel:
            request = self._waiting.pop(0)
            self._running[self._network.submit(self._answer(request))] = request
        wait_briefly(self._running)
        return self.collect()

    def collect(self) -> list[Delivery]:
        self._share_out_time()
        return [self._deliver(future) for future in list(self._running) if future.done()]

    def close(self) -> None:
        self._network.close()

    async def _answer(self, request: _Request) -> Reply:
        self.check(request.budget)
        job, thinking = request.job, request.budget != 0
        return await self._fleet.generate(job, lambda e: e.reply(job, thinking=thinking))

    def _share_out_time(self) -> None:
        now = time.perf_counter()
        for request in self._running.values():
            request.seconds += (now - self._clocked_until) / len(self._running)
        self._clocked_until = now

    def _deliver(self, future: Future[Reply]) -> Delivery:
        request = self._running.pop(future)
        try:
            reply = result_of(future)
        except ModelGoneError:
            raise
        except ThinkBudgetError as error:
            return Delivery(request.job_id, request.budget, error=str(error))
        self.generated_tokens += reply.tokens
        timed = msgspec.structs.replace(reply, cost=Cost(seconds=request.seconds))
        return Delivery(request.job_id, request.budget, timed)
