"""Opens the back end that the settings name, and puts the scheduler and a ledger around it."""

from pathlib import Path

from msgspec.structs import replace

from pytest_thinkbudget.energy.ledger_choice import open_ledger
from pytest_thinkbudget.engine.backend import Backend
from pytest_thinkbudget.engine.backends.stub import StubBackend
from pytest_thinkbudget.engine.families import PROMPTED, THINK, detect_family
from pytest_thinkbudget.engine.forcing import Forcing
from pytest_thinkbudget.engine.jobs import Runner
from pytest_thinkbudget.engine.location import model_source
from pytest_thinkbudget.engine.scheduler import Scheduler
from pytest_thinkbudget.engine.settings import Settings


def open_runner(settings: Settings) -> Runner:
    """Back ends are imported here, when chosen, because their libraries are slow to load."""
    source = model_source(settings.model)
    if source == "stub":
        return schedule(StubBackend(settings), settings)
    if source == "server":
        from pytest_thinkbudget.engine.backends.servers.chat import ChatServer
        from pytest_thinkbudget.engine.backends.servers.connect import connect

        server = connect(settings)
        return server if isinstance(server, ChatServer) else schedule(server, settings)
    from pytest_thinkbudget.engine.backends.llama.backend import LlamaBackend

    return schedule(LlamaBackend(Path(settings.model), settings), settings)


def schedule(backend: Backend, settings: Settings) -> Scheduler:
    if backend.info.simulated:  # The stub knows one way to think, whatever the overrides say.
        family, settings = THINK, replace(settings, switches_on=None, switches_off=None)
    else:
        family = detect_family(backend, settings)
    closer = None if family is PROMPTED else family.closer
    forcing = Forcing(backend, family, settings)
    info = replace(
        backend.info, family=family.name, close_marker=closer, plain_switches=forcing.plain_switches
    )
    ledger = open_ledger(settings.meter, info.runs_on, info.simulated)
    return Scheduler(backend, forcing, ledger, info)
