"""Commands and code for the reader to copy. They work as they stand, from any folder."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from pytest_thinkbudget.analysis.rows import THINKING_FREELY, THINKING_OFF
from pytest_thinkbudget.analysis.summary import PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.engine.settings import checked_settings
from pytest_thinkbudget.kinds import KINDS, unmarked
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.policies.base import Requirements
from pytest_thinkbudget.policies.specs import registering_file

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
    required = Requirements(policy, suite.kinds, checked=suite.all_checked or None)
    required = required.part(has_check=suite.all_checked)
    in_python = _python(run, row, required)
    if required.kinds and all(map(required.needs_asserts, required.kinds)):
        return [in_python]  # No request may bring asserts.
    return [_command(run, row, required), in_python]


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
        f"--n-predict {settings.answer_limit + (settings.thought_limit if mode == 'on' else 0)}",
    ]
    if switches:
        flags.append(f"--chat-template-kwargs {_shell_word(json.dumps(switches))}")
    return [Snippet("Or add this to your llama-server command", "bash", " ".join(flags))]


def _command(run: str, row: PolicyRow, required: Requirements) -> Snippet:
    options = {"suite": row.suite, "policy": row.policy, "policies-from": _own_file(row)}
    words = [f"--{name}={_shell_word(value)}" for name, value in options.items() if value]
    title = "To serve it"
    if required.needs_check:
        title += " (requests bring a schema, unless you add --check=FILE.py:FUNCTION)"
    if len(unmarked(required.allowed_kinds)) > 1:
        title += " (requests name their `kind` of answer, unless you add --kind)"
    return Snippet(title, "bash", " ".join(["pytest-thinkbudget serve", _shell_word(run), *words]))


def _python(run: str, row: PolicyRow, required: Requirements) -> Snippet:
    kinds = [KINDS[name] for name in required.kinds or ["number"]]  # Format 1 does not name them.
    # For the example, a kind with a test of its own exactly if the policy needs one.
    suited = (kind for kind in kinds if (kind.example_check is not None) == required.needs_check)
    kind = next(suited, kinds[0])
    arguments = [kind.example]
    if required.policy.reads_answers and len(required.kinds) != 1:
        arguments.append(f'kind="{kind.kind}"')
    if required.needs_check:
        arguments.append(kind.example_check or "check=lambda text: len(text) < 500")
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
