"""Drives the engine in this process, and a scripted back end for exact cases."""

import re

from pytest_thinkbudget.engine.backend import Capacity, Output, Step
from pytest_thinkbudget.engine.jobs import Job
from pytest_thinkbudget.engine.opening import open_engine, schedule
from pytest_thinkbudget.engine.settings import ModelInfo, Settings
from pytest_thinkbudget.engine.template import ChatTemplate

END = "<END>"


def drain(source, jobs):
    """Each delivery by prompt and budget. None comes twice."""
    for number, job in enumerate(jobs):
        source.add(number, job)
    delivered = {}
    while source.has_work():
        for delivery in source.step():
            key = (jobs[delivery.job_id].prompt, delivery.budget)
            assert key not in delivered
            delivered[key] = delivery.reply or delivery.error
    return delivered


def answer_all(jobs, **settings):
    source, _ = open_engine(Settings(**settings))
    try:
        return drain(source, jobs)
    finally:
        source.close()


class Scripted:
    """A character is a token, and so is each of `controls`. `speak(text)` says what follows."""

    info = ModelInfo(name="scripted", backend="scripted")
    context_tokens = 4096
    start_tokens = ()

    def __init__(self, template, speak=lambda text: END, controls=()):
        self.chat_template = template
        self.render = ChatTemplate(template).render
        self.notes, self.texts_read = [], []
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

    def start(self, sequence, stretch):
        self._started[sequence] = stretch

    def step(self):
        step = Step()
        for number, stretch in self._started.items():
            held = self._sequences.setdefault(number, [])
            held += stretch.feed
            output = Output()
            if stretch.max_tokens:
                self.texts_read.append(self.detokenize(held))
                output.tokens = self.tokenize(self._speak(self.texts_read[-1]))[
                    : stretch.max_tokens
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
    source, _ = schedule(backend, Settings(**{"cut_words": "[cut]", **settings}))
    replies = drain(source, [Job(prompt=prompt, budgets=tuple(budgets))])
    return {budget: reply for (_, budget), reply in replies.items()}
