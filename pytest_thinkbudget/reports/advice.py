"""The settings or code that put a recommended policy to work."""

from dataclasses import dataclass
from urllib.parse import quote

from pytest_thinkbudget.analysis.summary import SuiteSummary, Summary
from pytest_thinkbudget.engine.settings import Settings


@dataclass(frozen=True)
class Snippet:
    title: str
    language: str
    code: str


def rule_file_name(suite: str, spec: str) -> str | None:
    """Where a run keeps the rule that this policy learned, if it learns one."""
    name, _, budgets = spec.partition(":")
    if name != "confident" or "@" in budgets:
        return None
    return f"confident-{quote(suite, safe='')[:120]}-{budgets.replace(',', '-')[:100]}.json"


def deployment(summary: Summary, suite: SuiteSummary) -> list[Snippet]:
    spec = suite.recommendation.policy if suite.recommendation else None
    if spec is None:
        return []
    name, _, budget = spec.partition(":")
    # A server's own budget knows nothing of a thought that only the prompt asked for.
    if name == "fixed" and summary.family != "prompted":
        return _server_settings(
            budget, str(summary.settings.get("cut_words", Settings().cut_words))
        )
    return [_python(summary, suite, spec)]


def _server_settings(budget: str, cut_words: str) -> list[Snippet]:
    switch = (
        f'"chat_template_kwargs": {{"enable_thinking": {"false" if budget == "0" else "true"}}}'
    )
    vllm = "vLLM, in each request, if the model's template has this switch"
    if budget == "0":
        flags = "--reasoning off --reasoning-budget 0"
    elif budget == "unlimited":
        flags = "--reasoning on --reasoning-budget -1"
    else:
        flags = f"--reasoning on --reasoning-budget {budget}"
        if cut_words:
            flags += f" \\\n  --reasoning-budget-message {_shell_word(cut_words)}"
        switch += f', "thinking_token_budget": {budget}'
        vllm = "vLLM, started with the model's --reasoning-parser, in each request"
    return [
        Snippet("llama-server", "bash", f"llama-server -m model.gguf {flags}"),
        Snippet(vllm, "json", f"{{{switch}}}"),
    ]


def _shell_word(text: str) -> str:
    """Quoted for bash and zsh, on one line. shlex.quote would leave control characters raw."""
    plain = {byte: chr(byte) for byte in range(32, 127) if chr(byte) not in "'\\!"} | {10: "\\n"}
    return "$'" + "".join(plain.get(byte, f"\\x{byte:02x}") for byte in text.encode()) + "'"


def _python(summary: Summary, suite: SuiteSummary, spec: str) -> Snippet:
    title = "Python"
    arguments = ["prompt"]
    if suite.kind == "checked" and not spec.startswith(("fixed:", "fallback:")):
        arguments.append("check=my_check")
        title += "; my_check is asserts, or a function of the answer"
    elif suite.kind in ("number", "choice"):
        arguments.append(f"kind={suite.kind!r}")
    if file := rule_file_name(suite.name, spec):
        spec += f"@{file}"
        title += "; `report --out` saves the rule"
    settings = "".join(f", {name}={value!r}" for name, value in summary.settings.items())
    code = (
        "from pytest_thinkbudget import Thinker\n"
        f"with Thinker('model.gguf', {spec!r}{settings}) as thinker:\n"
        f"    answer = thinker.ask({', '.join(arguments)}).answer"
    )
    return Snippet(title, "python", code)
