"""Declares each option, on the command line and as an ini key. Values stay text here."""

import argparse
from contextlib import suppress

import pytest

from pytest_thinkbudget import defaults

_LIMITS = f"a sample of {defaults.BENCHMARK_TASKS} of a benchmark, and all of your own"
_OWN = "the model file's own, or else"

# name: (metavar, help). The flag is --think-NAME and the ini key think_NAME.
# The help gains DEFAULT_NAME, where there is one.
SINGLE = {
    "budget": ("N,N,...", "thinking budgets: tokens, off or unlimited; 0 always runs too"),
    "model": ("MODEL", "stub, FILE.gguf, hf:OWNER/REPO/FILE, URL[,URL] or FILE.jsonl"),
    "served_model": ("NAME", "the model to ask a server for, if it has several"),
    "limit": ("N|first:N|all", f"tasks per suite, counted after -k ({_LIMITS})"),
    "time": ("20m", "end at about this time (s, m or h), with the whole tasks so far"),
    "until": ("settled|end", "with settled, end each suite once its advice is settled (end)"),
    "samples": ("N", "replies per task and budget"),
    "data": ("DIR", "a folder of benchmark files, in place of downloads"),
    "fields": ("FIELD=COLUMN,...", "which columns of task files are which; + joins them"),
    "encoding": ("NAME", "of the task files that are not Unicode, such as cp1252 or gbk"),
    "out": ("DIR", "where the run is written (reports/TIME-MODEL)"),
    "resume": ("DIR", "finish or extend the run in this folder"),
    "live_passes": ("N", "passes of each live policy, in mirrored order with idle checks"),
    "cost": ("COST", "what the advice saves: tokens, joules, dollars, latency and others"),
    "price": ("IN,OUT", "dollars per million prompt tokens, and per million generated tokens"),
    "margin": ("POINTS", f"the accuracy that it may give up ({defaults.DEFAULT_MARGIN_POINTS})"),
    "baseline": ("SPEC", "the policy that you run today (the largest fixed budget)"),
    "meter": ("METER", "auto, none, rapl[:DIR], nvml, apple, amdgpu[:DIR] or watts:N"),
    "parallel": ("N", "sequences in flight"),
    "thought_limit": ("N", "tokens at which an unlimited thought is cut off"),
    "answer_limit": ("N", "tokens at which an answer is cut off"),
    "temperature": ("T", f"0 is greedy; by default {_OWN}"),
    "top_p": ("P", f"by default {_OWN}"),
    "top_k": ("K", f"0 keeps every token; by default {_OWN}"),
    "seed": ("N", "of the sampling"),
    "probes": ("true|false", "probe thoughts for an early answer, where tasks allow (true)"),
    "system": ("TEXT", "a system prompt (none)"),
    "cut_words": ("TEXT", "what is put into a thought where a budget cuts it"),
    "style": ("STYLE", "auto (default), native, or prompted for a model with no thinking mode"),
    "open_marker": ("TEXT", "what opens a thought, for a family that is not known"),
    "close_marker": ("TEXT", "what closes it"),
    "switches_on": ("JSON", "the template's keywords, or a chat request's fields, to think"),
    "switches_off": ("JSON", "the same with thinking off"),
    "context": ("N", "the most tokens in one sequence (the model's own limit)"),
    "gpu_layers": ("N", "layers on the GPU; -1 is all"),
    "threads": ("N", "threads for llama.cpp (the physical cores)"),
    "stall_seconds": ("S", "the longest wait for a sign of progress"),
}
REPEATED = {
    "policy": ("SPEC", "a policy to replay, such as escalate:0,1024; repeatable"),
    "live": ("SPEC", "a policy to run for real and measure; repeatable"),
    "require": ("GATE", 'fail unless met, such as "fixed:1024 accuracy>=0.85"; repeatable'),
}
NO_SANDBOX_HELP = "let model-written code run unconfined where no sandbox can be had"


def flag(name: str) -> str:
    return "--budget" if name == "budget" else _full_flag(name)


def _full_flag(name: str) -> str:
    return f"--think-{name.replace('_', '-')}"


def add_short_budget(parser: pytest.Parser, arguments: list[str]) -> None:
    """Only when it is used, and after a project has had its chance to take the name."""
    if any(word in ("--budget", "-h", "--help") or word[:9] == "--budget=" for word in arguments):
        with suppress(ValueError, argparse.ArgumentError):
            parser.getgroup("thinkbudget").addoption(
                "--budget", dest="think_budget", metavar="N,N,...", help="short for --think-budget"
            )


def add_flags(parser: pytest.Parser) -> None:
    group = parser.getgroup("thinkbudget", "thinking budgets (write paths as --option=PATH)")
    for name, (metavar, text) in (SINGLE | REPEATED).items():
        key, repeats = f"think_{name}", name in REPEATED
        if (default := vars(defaults).get(f"DEFAULT_{name.upper()}")) is not None:
            text += f" ({default})"
        action = "append" if repeats else "store"
        group.addoption(_full_flag(name), dest=key, action=action, metavar=metavar, help=text)
        if repeats:
            parser.addini(key, text, type="linelist")
        else:
            parser.addini(key, text, default=None)
    group.addoption("--think-no-sandbox", action="store_true", default=None, help=NO_SANDBOX_HELP)
    parser.addini("think_no_sandbox", NO_SANDBOX_HELP, type="bool", default=False)


def any_given(config: pytest.Config) -> bool:
    return any(config.getoption(f"think_{name}") is not None for name in SINGLE | REPEATED)
