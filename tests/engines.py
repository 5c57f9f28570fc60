"""Drives the engine in this process, and a scripted back end for exact cases."""

import re
from typing import NamedTuple

from pytest_thinkbudget.budgets import as_budget
from pytest_thinkbudget.conversations import checked_conversation, identity
from pytest_thinkbudget.engine.backend import Capacity, Output, Step
from pytest_thinkbudget.engine.jobs import Job, Reply, TokenCount
from pytest_thinkbudget.engine.runners import open_runner, schedule
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.engine.template import ChatTemplate
from pytest_thinkbudget.kinds import KINDS

END = "<END>"


class Outcome(NamedTuple):
    reply: Reply | None
    error: str | None


def job_of(prompt, budgets, probe=None, **fields):
    """`probe` names a kind of answer."""
    budgets, form = tuple(map(as_budget, budgets)), probe and KINDS[probe].probe_form
    return Job(prompt=checked_conversation(prompt), budgets=budgets, probe=form, **fields)


def run_jobs(runner, jobs, after_step=lambda outcomes: None):
    """Each outcome by the job's number and budget. All get one, and none gets two replies."""
    for number, job in enumerate(jobs):
        runner.queue.add(number, job)
    outcomes = {}
    while runner.has_work():
        runner.step()
        for delivery in runner.collect():
            for key in ((delivery.job_id, budget) for budget in delivery.budgets):
                assert delivery.error or key not in outcomes
                outcomes.setdefault(key, Outcome(delivery.reply, delivery.error))
        after_step(outcomes)
    assert set(outcomes) == {(n, budget) for n, job in enumerate(jobs) for budget in job.budgets}
    return outcomes


def drain(runner, jobs):
    """Each reply or error by prompt and budget."""
    outcomes = run_jobs(runner, jobs).items()
    return {(identity(jobs[n].prompt), b): each.reply or each.error for (n, b), each in outcomes}


def answer_all(jobs, **settings):
    runner = open_runner(Settings(**settings))
    try:
        return drain(runner, jobs)
    finally:
        runner.close()


class Scripted:
    """A character is a token, and so is each of `controls`. `speak(text)` says what follows."""

    info = ModelInfo(name="scripted", backend="scripted")
    context_tokens = 4096
    start_tokens = ()

    def __init__(self, template, speak=lambda text: END, controls=()):
        self.chat_template = template
        self.render = ChatTemplate(template).render
        self.notes, self.texts_read = [], []
        self.tokens = TokenCount()
        self._speak = speak
        self._controls = [END, *controls]
        self._sequences, self._started = {}, {}

    def tokenize(self, text):
        pieces = re.findall("|".join([*map(re.escape, self._controls), "(?s:.)"]), text)
        return [0x110000 + self._controls.index(p) if len(p) > 1 else ord(p) for p in pieces]

    def detokenize(self, tokens):
        return "".join(chr(t) if t < 0x110000 else self._controls[t - 0x110000] for t in tokens)

    def reserve(self, sequence_tokens):
        return Capacity(2, 4, self.context_tokens)

    def fork(self, source, target):
        assert target not in self._sequences
        self._sequences[target] = self._sequences[source][:]

    def release(self, sequence):
        self._sequences.pop(sequence, None)

    def start(self, sequence, request):
        self._started[sequence] = request

    def step(self):
        step = Step()
        for number, request in self._started.items():
            held = self._sequences.setdefault(number, [])
            held += request.feed
            output = Output()
            if request.max_tokens:
                self.texts_read.append(self.detokenize(held))
                output.tokens = self.tokenize(self._speak(self.texts_read[-1]))[
                    : request.max_tokens
                ]
                output.ended = output.tokens[-1:] == self.tokenize(END)
            held += output.tokens[:-1]
            step.done.append((number, output))
        self._started = {}
        return step

    def close(self):
        pass


def sweep(backend, budgets, prompt="QQ", **settings):
    """The scripted model's reply at each budget."""
    source = schedule(backend, Settings(**{"cut_words": "[cut]", **settings}))
    replies = drain(source, [job_of(prompt=prompt, budgets=tuple(budgets))])
    return {budget: reply for (_, budget), reply in replies.items()}
