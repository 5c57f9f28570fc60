import pytest
from engines import run_jobs

from pytest_thinkbudget.engine.backends.servers import failures
from pytest_thinkbudget.engine.runners import open_runner
from pytest_thinkbudget.engine.settings import Settings


@pytest.fixture(autouse=True)
def _no_keys_and_short_pauses(monkeypatch):
    monkeypatch.delenv("THINKBUDGET_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(failures, "FIRST_PAUSE_SECONDS", 0.002)


@pytest.fixture
def serve(request):
    def start(kind, **options):
        server = kind(**options)
        request.addfinalizer(server.stop)
        return server

    return start


@pytest.fixture
def engine(request):
    """Opens the engine on servers, or on anything else that --think-model takes."""

    def open_on(*models, **settings):
        model = ",".join(str(getattr(model, "url", model)) for model in models)
        source = open_runner(Settings(model=model, meter="none", **settings))
        request.addfinalizer(source.close)
        return source

    return open_on


@pytest.fixture
def sweep():
    return lambda runner, *jobs, **options: run_jobs(runner, jobs, **options)
