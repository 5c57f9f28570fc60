"""Requirements on a summary's figures, such as "escalate:0,1024 accuracy>=0.85"."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_thinkbudget.analysis.costs import COSTS, LATENCY_LABEL, NEEDS_PRICE
from pytest_thinkbudget.analysis.summary import POOLED, GateResult, SuiteSummary, Summary
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.policies import parse_policy

SHARES = ("accuracy", "false_visible_commit", "cut_off", "unreadable", "saving", "possible_loss")
AMOUNTS = (
    *COSTS,
    "prompt_tokens",
    "latency_p50",
    "latency_p95",
    "joules_per_token",
    "joules_per_correct",
)
MAX_GATE_CHARACTERS = 1000
ADVICE = "advice"  # in place of a policy: whichever is recommended

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_GATE = re.compile(
    r"(?:(?P<suite>[^:]+?) )?(?P<policy>[^ :]+(?::.*)?) (?P<figure>[\w-]+) ?(?P<operator>[<>]=?) ?"
    r"(?P<bound>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE]-?[0-9]{1,2})?) ?(?P<percent>%)?"
)


@dataclass(frozen=True)
class Gate:
    text: str
    suite: str | None  # None asks it of every suite, each by itself
    spec: str | None  # None for the advice
    figure: str
    operator: str
    bound: float


def parse_gate(text: str) -> Gate:
    text = " ".join(text.split())
    if settled := re.fullmatch(rf"(?:(.{{1,{MAX_GATE_CHARACTERS}}}) )?{ADVICE} settled", text):
        return Gate(text, settled[1], None, "settled", ">=", 1)
    found = _GATE.fullmatch(text) if len(text) <= MAX_GATE_CHARACTERS else None
    if not found:
        raise ThinkBudgetError(
            f"{text[:80]!r} is not a gate. Write [SUITE] POLICY FIGURE>=NUMBER (or <=, >, <), in "
            'quotes, as in "escalate:0,1024 accuracy>=0.85" or "mbpp fixed:0 tokens<=300".'
        )
    figure = found["figure"].replace("-", "_")
    if figure not in SHARES + AMOUNTS:
        raise ThinkBudgetError(
            f"Gate {text!r}: {figure!r} is not a figure. Use one of {', '.join(SHARES + AMOUNTS)}."
        )
    bound = float(found["bound"]) / (100 if found["percent"] else 1)
    if figure in SHARES and bound > 1:
        raise ThinkBudgetError(f"Gate {text!r}: {figure} is from 0 to 1. Write 0.85 or 85%.")
    if figure in AMOUNTS and found["percent"]:
        raise ThinkBudgetError(f"Gate {text!r}: {figure} is not a share. Leave out the % sign.")
    spec = None if found["policy"] == ADVICE else parse_policy(found["policy"]).spec
    return Gate(text, found["suite"], spec, figure, found["operator"], bound)


def check_gates(gates: Iterable[Gate], summary: Summary) -> list[GateResult]:
    """A result for each gate and suite. The summary must have replayed each gate's policy."""
    results = []
    for gate in gates:
        if gate.suite is None:
            suites = [suite for suite in summary.suites if suite.name != POOLED]
        else:
            suites = [suite for suite in summary.suites if suite.name == gate.suite]
        for suite in suites:
            passed, detail = _check(gate, suite, summary)
            line = f"{'met' if passed else 'NOT MET'}: {gate.text} ({suite.name}: {detail})"
            results.append(GateResult(gate.text, suite.name, passed, line))
        if not suites:
            names = ", ".join(suite.name for suite in summary.suites) or "none"
            line = f"NOT MET: {gate.text} (no such suite ran; the suites are: {names})"
            results.append(GateResult(gate.text, None, False, line))
    return results


def _check(gate: Gate, suite: SuiteSummary, summary: Summary) -> tuple[bool, str]:
    for part in summary.suites if suite.name == POOLED else [suite]:
        if part.skipped:
            return False, f"{part.name} was skipped"
    if summary.incomplete:
        return False, summary.incomplete
    row = summary.row(suite.name, gate.spec or suite.recommended)
    if row is None:
        return False, "the policy has no records here" if gate.spec else "there is no advice"
    if row.not_applicable:
        return False, f"the policy does not apply: {row.not_applicable}"
    if suite.left_out:
        return False, f"{suite.left_out} of its tasks lack a needed record"
    if gate.figure == "settled":
        is_settled = bool(suite.recommendation and suite.recommendation.settled)
        label = ", SIMULATED" if row.simulated else ""
        return is_settled, f"{row.policy} on {row.tasks} tasks{label}"
    value: float | None = getattr(row, gate.figure)
    if gate.figure == "dollars" and summary.price is None:
        return False, f"there is no price. {NEEDS_PRICE}"
    if value is None:
        return False, f"{gate.figure} was not measured"
    label = {
        "joules": row.joules_label,
        "seconds": row.seconds_label,
        "latency": LATENCY_LABEL,
        "dollars": "estimated from token counts",
    }.get(gate.figure.partition("_")[0]) or ""
    if row.simulated and "SIMULATED" not in label:
        label = f"{label}, SIMULATED".removeprefix(", ")
    # Rounded, so that 85 of 100 meets 0.85 in whatever order it was summed.
    passed = bool(_OPERATORS[gate.operator](round(value, 12), round(gate.bound, 12)))
    return passed, f"{value:.6g} on {row.tasks} tasks" + (f", {label}" if label else "")
