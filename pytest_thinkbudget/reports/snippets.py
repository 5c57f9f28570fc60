"""Commands and code for the reader to copy. They work as they stand, from any folder."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from pytest_thinkbudget.analysis.rows import THINKING_FREELY, THINKING_OFF
from pytest_thinkbudget.analysis.summary import PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.engine.settings import checked_settings
from pytest_thinkbudget.policies import BasePolicy, parse_policy
from pytest_thinkbudget.policies.specs import registering_file

_EXAMPLES = {
    "number": '"What is 17 + 25?"',
    "math": '"Expand (x + 1)^2."',
    "choice": '"Which is a mammal?", choices=["trout", "whale"]',
    "text": '"Name the capital of Peru."',
    "json": '"Describe Peru as JSON."',
    "custom": '"Describe Peru."',
    "code": '"Write a function double(x)."',
}
_CHECKS = {"code": 'check="assert double(2) == 4"', "json": 'schema={"type": "object"}'}
# llama-server has no flag for these.
_BEYOND_A_SERVER = {"system", "open_marker", "switches_on", "switches_off", "first_is_greedy"}


@dataclass(frozen=True)
class Snippet:
    title: str
    language: str
    code: str


def deployment(summary: Summary, suite: SuiteSummary) -> list[Snippet]:
    """Nothing for records that came without the settings that made them."""
    row = summary.row(suite.name, suite.recommended)
    if row is None or summary.folder is None:
        return []
    run, policy = _from_anywhere(summary.folder), parse_policy(row.policy)
    kinds = suite.kinds if policy.reads_answers else []
    is_checked = policy.relies_on == "visible" or (policy.reads_answers and suite.all_checked)
    # Such a policy compares code by running its asserts, which no request may bring.
    is_servable = kinds != ["code"]
    return [
        *[_command(run, row, kinds, is_checked)] * is_servable,
        _python(run, row, policy, suite.kinds, is_checked),
    ]


def resuming(folder: str, tasks: int) -> Snippet:
    options = f"--think-resume={_shell_word(_from_anywhere(folder))} --think-limit {tasks}"
    return Snippet("To run them, add this to the run's pytest command", "bash", options)


def server_flags(summary: Summary, suite: SuiteSummary) -> list[Snippet]:
    """Only where the model's template alone gave the measured prompt, and no thought is cut.

    llama-server's own budget ends a thought in other words, and for some templates not at all.
    """
    mode = {THINKING_OFF: "off", THINKING_FREELY: "on"}.get(suite.recommended or "", "")
    switches = summary.plain_switches.get(mode)
    if switches is None or summary.settings.keys() & _BEYOND_A_SERVER:
        return []
    settings = checked_settings(summary.settings)
    temperature, top_p, top_k = settings.sampling()
    flags = [
        f"--temp {temperature:g} --top-p {top_p:g} --top-k {top_k}",
        "--samplers 'top_k;temperature;top_p'",
        f"--n-predict {settings.answer_limit + settings.thought_limit * (mode == 'on')}",
        *[f"--chat-template-kwargs {_shell_word(json.dumps(switches))}"] * bool(switches),
    ]
    return [Snippet("Or add this to your llama-server command", "bash", " ".join(flags))]


def _command(run: str, row: PolicyRow, kinds: list[str], is_checked: bool) -> Snippet:
    options = {"suite": row.suite, "policy": row.policy, "policies-from": _own_file(row)}
    words = [f"--{name}={_shell_word(value)}" for name, value in options.items() if value]
    title = "To serve it"
    if is_checked:
        title += " (requests bring a schema, unless you add --check=FILE.py:FUNCTION)"
    if len(kinds) > 1:
        title += " (requests name their `kind` of answer, unless you add --kind)"
    return Snippet(title, "bash", " ".join(["pytest-thinkbudget serve", _shell_word(run), *words]))


def _python(
    run: str, row: PolicyRow, policy: BasePolicy, kinds: list[str], is_checked: bool
) -> Snippet:
    # Runs in format 1 do not name their kinds.
    kind = next((k for k in kinds if (k in _CHECKS) == is_checked), next(iter(kinds), "number"))
    arguments = [_EXAMPLES[kind]]
    if policy.reads_answers and len(kinds) != 1:
        arguments.append(f'kind="{kind}"')
    if is_checked:
        arguments.append(_CHECKS.get(kind, "check=lambda text: len(text) < 500"))
    imports = ["from pytest_thinkbudget import Thinker"]
    if file := _own_file(row):
        imports.append(f"import os, runpy; runpy.run_path(os.path.expanduser({file!r}))")
    lines = [
        *imports,
        f"with Thinker.from_run({run!r}, {row.suite!r}, policy={row.policy!r}) as thinker:",
        f"    result = thinker.ask({', '.join(arguments)})",
        "print(result.answer)",
    ]
    return Snippet("In Python", "python", "\n".join(lines))


def _own_file(row: PolicyRow) -> str | None:
    file = registering_file(row.policy)
    return file and _from_anywhere(file)


def _from_anywhere(path: str) -> str:
    """A page that is shared should not give the user's name away."""
    whole, home = Path(path).absolute(), Path.home()
    return f"~/{whole.relative_to(home)}" if whole.is_relative_to(home) else str(whole)


def _shell_word(text: str) -> str:
    """Quoted for bash and zsh, on one line. shlex.quote would leave control characters raw."""
    if text.isprintable():
        return shlex.quote(text)
    plain = {byte: chr(byte) for byte in range(32, 127) if chr(byte) not in "'\\!"} | {10: "\\n"}
    return "$'" + "".join(plain.get(byte, f"\\x{byte:02x}") for byte in text.encode()) + "'"
