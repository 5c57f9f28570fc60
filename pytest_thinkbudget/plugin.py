"""The pytest entry point. It loads for every suite, so all else is imported only when needed."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_thinkbudget.session import flags

if TYPE_CHECKING:
    from pytest_thinkbudget.session.trial import BudgetedModel, EnergyMeter, Grade, Trial


def pytest_addoption(parser: pytest.Parser) -> None:
    flags.add_flags(parser)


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
        from pytest_thinkbudget.session.roles import tester_of

        tester_of(metafunc.definition.session).parametrize(metafunc, marker)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if ".tasks." not in file_path.name.lower():
        return None
    from pytest_thinkbudget.session.task_files import collect_task_file

    return collect_task_file(file_path, parent)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Give an xdist worker a line to the one engine, which is here in the controller."""
    from pytest_thinkbudget.session.channel import listen

    def controller() -> Any:
        from pytest_thinkbudget.session.roles import controller_of

        return controller_of(node.config)

    channel = node.workerinput["thinkbudget"] = node.gateway.newchannel()
    listen(channel, controller)


@pytest.fixture
def budgeted_model(request: pytest.FixtureRequest) -> "BudgetedModel":
    """The model at this test's thinking budget: `reply = budgeted_model.ask(prompt)`."""
    return _trial(request).model


@pytest.fixture
def grade(request: pytest.FixtureRequest) -> "Grade":
    """`grade(task, reply)` gives a verdict, with `visible_pass` and `hidden_pass`."""
    return _trial(request).grade


@pytest.fixture
def energy_meter(request: pytest.FixtureRequest) -> "EnergyMeter":
    """This test's `joules` so far. `with energy_meter.measure() as block:` measures any block."""
    return _trial(request).meter


def _trial(request: pytest.FixtureRequest) -> "Trial":
    from pytest_thinkbudget.session.trial import TRIAL

    if TRIAL not in request.node.stash:
        pytest.fail(
            f"The {request.fixturename} fixture needs @pytest.mark.thinkbudget(tasks=...) on "
            "its test.",
            pytrace=False,
        )
    trial: Trial = request.node.stash[TRIAL]
    return trial
