"""The pytest entry point. It loads for every suite, so all else is imported only when needed."""

import threading
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_thinkbudget.session import flags

if TYPE_CHECKING:
    from pytest_thinkbudget.session.fixtures import BudgetedModel, CaseRun, EnergyMeter, Grade


def pytest_addoption(parser: pytest.Parser) -> None:
    flags.add_flags(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    yield
    flags.add_short_budget(parser, args)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "thinkbudget(tasks, suite=None): run the test for each task at each thinking budget.",
    )


def pytest_sessionstart(session: pytest.Session) -> None:
    """Options on the command line are checked at once, before collection takes its time."""
    if flags.any_given(session.config) and not hasattr(session.config, "workerinput"):
        from pytest_thinkbudget.session.roles import check_options

        check_options(session.config)


@pytest.hookimpl(trylast=True)  # so that the task and budget come last in a test's id
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if marker := metafunc.definition.get_closest_marker("thinkbudget"):
        from pytest_thinkbudget.session.roles import worker_of

        worker_of(metafunc.definition.session).parametrize(metafunc, marker)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if ".tasks." not in file_path.name.lower():
        return None
    from pytest_thinkbudget.session.task_files import collect_task_file

    return collect_task_file(file_path, parent)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Give an xdist worker a line to the one engine, which is here in the controller."""
    channel = node.workerinput["thinkbudget"] = node.gateway.newchannel()

    def serve() -> None:
        try:
            first_call = channel.receive()
        except EOFError:  # It had no marked test.
            return
        from pytest_thinkbudget.session.roles import controller_of

        controller_of(node.config).serve_worker(channel, first_call)

    threading.Thread(target=serve, daemon=True).start()


@pytest.fixture
def budgeted_model(request: pytest.FixtureRequest) -> "BudgetedModel":
    """The model at this test's thinking budget: `reply = budgeted_model.ask(prompt)`."""
    return _case_run(request).model


@pytest.fixture
def grade(request: pytest.FixtureRequest) -> "Grade":
    """`grade(task, reply)` gives a verdict, with `visible_pass` and `hidden_pass`."""
    return _case_run(request).grade


@pytest.fixture
def energy_meter(request: pytest.FixtureRequest) -> "EnergyMeter":
    """This test's `joules` so far. `with energy_meter.measure() as block:` measures any block."""
    return _case_run(request).meter


def _case_run(request: pytest.FixtureRequest) -> "CaseRun":
    from pytest_thinkbudget.session.fixtures import CASE_RUN

    if CASE_RUN not in request.node.stash:
        pytest.fail(
            f"The {request.fixturename} fixture needs @pytest.mark.thinkbudget(tasks=...) on "
            "its test.",
            pytrace=False,
        )
    run: CaseRun = request.node.stash[CASE_RUN]
    return run
