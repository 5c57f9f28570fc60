"""Commands and code for the reader to copy."""

import json
import re
from dataclasses import dataclass
from urllib.parse import quote

from pytest_thinkbudget.analysis.summary import PolicyRow, SuiteSummary, Summary
from pytest_thinkbudget.budgets import UNLIMITED, Budget
from pytest_thinkbudget.engine.settings import Settings
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.policies.confident import Confident


@dataclass(frozen=True)
class Snippet:
    title: str
    language: str
    code: str


def rule_file_name(row: PolicyRow) -> str | None:
    """Where a run keeps the rule that this policy learned, if it learns one."""
    policy = parse_policy(row.policy) if row.kind == "confident" else None
    if not isinstance(policy, Confident) or policy.file:
        return None
    budgets = "-".join(map(str, policy.needs))
    return f"confident-{quote(row.suite, safe='')[:120]}-{budgets[:100]}.json"


def deployment(summary: Summary, suite: SuiteSummary) -> list[Snippet]:
    row = summary.row(suite.name, suite.recommended)
    if row is None:
        return []
    # A server's own budget knows nothing of a thought that only the prompt asked for.
    if row.kind == "fixed" and summary.family != "prompted":
        cut_words = str(summary.settings.get("cut_words", Settings().cut_words))
        return _server_settings(parse_policy(row.policy).needs[0], cut_words)
    return [_python(summary, suite, row)]


def resuming(folder: str, tasks: int) -> Snippet:
    word = folder if re.fullmatch(r"[\w./-]+", folder, re.ASCII) else _shell_word(folder)
    options = f"--think-resume={word} --think-limit {tasks}"
    return Snippet("To run them, add this to the run's pytest command", "bash", options)


def _server_settings(budget: Budget, cut_words: str) -> list[Snippet]:
    request: dict[str, object] = {"chat_template_kwargs": {"enable_thinking": budget != 0}}
    vllm = "vLLM, in each request, if the model's template has this switch"
    if budget == 0:
        flags = "--reasoning off --reasoning-budget 0"
    elif budget == UNLIMITED:
        flags = "--reasoning on --reasoning-budget -1"
    else:
        flags = f"--reasoning on --reasoning-budget {budget}"
        if cut_words:
            flags += f" \\\n  --reasoning-budget-message {_shell_word(cut_words)}"
        request["thinking_token_budget"] = budget
        vllm = "vLLM, started with the model's --reasoning-parser, in each request"
    return [
        Snippet("llama-server", "bash", f"llama-server -m model.gguf {flags}"),
        Snippet(vllm, "json", json.dumps(request)),
    ]


def _shell_word(text: str) -> str:
    """Quoted for bash and zsh, on one line. shlex.quote would leave control characters raw."""
    plain = {byte: chr(byte) for byte in range(32, 127) if chr(byte) not in "'\\!"} | {10: "\\n"}
    return "$'" + "".join(plain.get(byte, f"\\x{byte:02x}") for byte in text.encode()) + "'"


def _python(summary: Summary, suite: SuiteSummary, row: PolicyRow) -> Snippet:
    title, spec = "Python", row.policy
    arguments = ["prompt"]
    if suite.checked and row.kind not in ("fixed", "fallback", "sure"):
        arguments.append("check=my_check")
        title += "; my_check is asserts, or a function of the answer"
    elif suite.kind == "choice":
        arguments.append("kind='choice', choices=my_choices")
        title += "; my_choices is the list of the question's options"
    elif suite.kind or row.kind == "sure":
        arguments.append(f"kind={suite.kind or 'text'!r}")
    if file := rule_file_name(row):
        spec += f"@{file}"
        title += "; `report --out` saves the rule"
    settings = "".join(f", {name}={value!r}" for name, value in summary.settings.items())
    code = (
        "from pytest_thinkbudget import Thinker\n"
        f"with Thinker('model.gguf', {spec!r}{settings}) as thinker:\n"
        f"    answer = thinker.ask({', '.join(arguments)}).answer"
    )
    return Snippet(title, "python", code)
