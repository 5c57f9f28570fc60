"""The pytest-thinkbudget command: init, report, compare and serve."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from pytest_thinkbudget.analysis import parse_gate, summarize
from pytest_thinkbudget.analysis.choosing import CURRENCIES
from pytest_thinkbudget.analysis.comparing import compare_runs
from pytest_thinkbudget.analysis.costs import COSTS, parse_price
from pytest_thinkbudget.analysis.summary import Summary
from pytest_thinkbudget.defaults import DEFAULT_COST, DEFAULT_MARGIN_POINTS
from pytest_thinkbudget.engine.settings import MACHINE_SETTINGS
from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.kinds import KINDS
from pytest_thinkbudget.records.reading import Run, load_run, stored_gates
from pytest_thinkbudget.reports import terminal_lines, write_reports
from pytest_thinkbudget.reports.blocks import as_markdown, as_terminal, printable
from pytest_thinkbudget.reports.comparison import comparison_blocks, write_chart
from pytest_thinkbudget.reports.files import csv_text, json_text
from pytest_thinkbudget.reports.text import markdown
from pytest_thinkbudget.reports.wording import suite_sentence, warnings
from pytest_thinkbudget.user_files import run_file

UNMET = 1
BAD_INPUT = 2

_PRICE = "dollars per million prompt and generated tokens"


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        for file in getattr(options, "policies_from", ()):
            run_file(file, "Give --policies-from the file that calls register_policy.")
        status: int = options.command(options)
        sys.stdout.flush()
    except ThinkBudgetError as error:
        _say(f"pytest-thinkbudget: {error}")
        return BAD_INPUT
    except BrokenPipeError:  # as with `| head`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pytest-thinkbudget",
        description="How long should this model think on these tasks, and what does that cost?",
    )
    parser.add_argument("--version", action="version", version=version("pytest-thinkbudget"))
    commands = parser.add_subparsers(required=True)

    own_policies = argparse.ArgumentParser(add_help=False)
    own_policies.add_argument(
        "--policies-from",
        action="append",
        default=[],
        type=Path,
        metavar="FILE.py",
        help="run this file first, for the policies that it registers",
    )
    replaying = argparse.ArgumentParser(add_help=False, parents=[own_policies])
    add = replaying.add_argument
    add("--policy", action="append", default=[], metavar="SPEC", help="to replay; repeatable")
    add("--samples", type=int, metavar="N", help="samples a task (default: those that were run)")
    add(
        "--margin",
        type=float,
        metavar="POINTS",
        help=f"accuracy to give up for a saving (default: the run's, or {DEFAULT_MARGIN_POINTS:g})",
    )
    add("--baseline", metavar="SPEC", help="what you run today (default: the largest fixed budget)")

    init = commands.add_parser("init", help="write suites/ and their fixtures into a folder")
    init.add_argument("folder", nargs="?", default=Path(), type=Path, help="default: this one")
    init.set_defaults(command=_init)

    report = commands.add_parser("report", parents=[replaying], help="summarize a run's records")
    add = report.add_argument
    add("runs", nargs="+", metavar="RUN_OR_FILE", help="several are merged, as shards of one run")
    add("--format", choices=["table", "markdown", "csv", "json", "html"], default="table")
    add("--cost", help=f"what to save: {', '.join(COSTS)} (default: the run's, or {DEFAULT_COST})")
    add("--price", metavar="IN,OUT", help=f"{_PRICE} (default: the run's)")
    add("--require", action="append", default=[], metavar="GATE", help="exit 1 unless it is met")
    add("--out", type=Path, metavar="DIR", help="also write the report files into this folder")
    add("-v", "--verbose", action="store_true", help="show every policy and cost in the table")
    report.set_defaults(command=_report)

    compare = commands.add_parser(
        "compare", parents=[replaying], help="pair runs by task, and choose a model and a policy"
    )
    add = compare.add_argument
    add("first", metavar="A", help="the baseline: a run folder or a file of records")
    add("others", nargs="+", metavar="B", help="the runs to judge")
    add("--cost", help=f"latency, or by default the first of {', '.join(CURRENCIES)} that all have")
    add(
        "--price", action="append", default=[], metavar="IN,OUT", help=f"{_PRICE}; one for each run"
    )
    add("--chart", type=Path, metavar="FILE.svg", help="draw accuracy against cost in this file")
    add("--format", choices=["table", "markdown", "json"], default="table")
    add(
        "--fail-on-loss",
        action="store_true",
        help="exit 1 if any B is significantly less accurate, or lacks some of what A has",
    )
    compare.set_defaults(command=_compare)

    serve = commands.add_parser(
        "serve", parents=[own_policies], help="run a run's advice as an OpenAI-style endpoint"
    )
    add = serve.add_argument
    add("run", metavar="RUN", help="a run's folder")
    add("--suite", metavar="NAME", help="whose advice to follow, if the run has several")
    add("--policy", metavar="SPEC", help="default: the recommended one")
    add("--model", help="as for --think-model (default: the run's)")
    add("--any-model", action="store_true", help="allow another model, and any name in requests")
    add("--check", metavar="FILE.py:FUNCTION", help="the visible test: a function of the answer")
    add("--kind", choices=KINDS, help="of the answers, if the suite has several")
    add("--host", default="127.0.0.1", help="any but loopback needs THINKBUDGET_SERVE_KEY")
    add("--port", type=int, default=8000, help="0 is any free one (default: %(default)s)")
    add("--max-requests", type=int, default=256, metavar="N", help="held at once (%(default)s)")
    for name in MACHINE_SETTINGS:
        flag = name.replace("_", "-")
        add(f"--{flag}", metavar="VALUE", help=f"as --think-{flag} (default: the run's)")
    serve.set_defaults(command=_serve)
    return parser


def _init(options: argparse.Namespace) -> int:
    from pytest_thinkbudget.tasks.scaffold import write_starter_project

    written = write_starter_project(options.folder)
    for path in written:
        print(f"wrote {printable(str(path))}")
    if not written:
        print("Nothing was written: the files are already there.")
    print("Next, in that folder: pytest suites/ --budget 1024")
    return 0


def _report(options: argparse.Namespace) -> int:
    gates = [parse_gate(text) for text in options.require]
    run = load_run(options.runs)
    required = {gate.text for gate in gates}
    if options.out:  # These files take the place of the run's own, which showed its gates.
        gates += [parse_gate(text) for text in stored_gates(run) if text not in required]
    summary = summarize(
        run,
        options.policy,
        samples=options.samples,
        cost=options.cost,
        price=None if options.price is None else parse_price(options.price),
        margin_points=options.margin,
        baseline=options.baseline,
        gates=gates,
    )
    if options.out:
        write_reports(options.out, run, summary)
    sys.stdout.write(_formatted(options.format, run, summary, options.verbose))
    if options.format == "csv":  # its rows have no place for these
        left_out = [suite for suite in summary.shown_suites() if suite.left_out]
        counted = [f"{suite.name}: {suite_sentence(suite)}" for suite in left_out]
        for line in (*warnings(summary), *summary.notes, *counted):
            _say(line)
    for result in summary.gates:
        _say(result.line)
    return 0 if all(result.passed for result in summary.gates if result.gate in required) else UNMET


def _formatted(form: str, run: Run, summary: Summary, verbose: bool) -> str:
    if form == "html":
        from pytest_thinkbudget.reports.page import render_page

        return render_page(run, summary)
    if form == "table":
        return "\n".join(terminal_lines(summary, verbose=verbose)) + "\n"
    if form == "json":
        return json_text(summary)
    return csv_text(summary) if form == "csv" else markdown(summary)


def _compare(options: argparse.Namespace) -> int:
    if options.chart and options.chart.suffix.lower() != ".svg":
        raise ThinkBudgetError(
            f"The chart is SVG. Give --chart a name that ends in .svg, not {options.chart}."
        )
    result = compare_runs(
        [(name, load_run([name])) for name in (options.first, *options.others)],
        options.policy,
        options.samples,
        cost=options.cost,
        prices=[parse_price(text) for text in options.price],
        margin_points=options.margin,
        baseline=options.baseline,
    )
    if options.format == "json":
        sys.stdout.write(json_text(result))
    elif options.format == "markdown":
        sys.stdout.write(as_markdown(comparison_blocks(result)))
    else:
        print(*as_terminal(comparison_blocks(result)), sep="\n")
    if options.chart:
        write_chart(options.chart, result)
    if options.fail_on_loss and result.gaps:
        _say(f"NOT MET: a loss cannot be ruled out. {result.gaps[0]}")
    return UNMET if options.fail_on_loss and (result.losses or result.gaps) else 0


def _serve(options: argparse.Namespace) -> int:
    if not (find_spec("starlette") and find_spec("uvicorn")):
        raise ThinkBudgetError(
            "`serve` needs the [serve] extra: run pip install '.[serve]' in the checkout, or pip "
            "install starlette uvicorn httptools."
        )
    from pytest_thinkbudget.serving.command import serve

    serve(options, _say)
    return 0


def _say(line: str) -> None:
    """On stderr, so that stdout stays one document."""
    sys.stdout.flush()
    print(printable(line), file=sys.stderr)
