import pytest

from pytest_thinkbudget.engine.backends.servers import failures
from pytest_thinkbudget.engine.opening import open_engine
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
        source, _ = open_engine(Settings(model=model, meter="none", **settings))
        request.addfinalizer(source.close)
        return source

    return open_on


@pytest.fixture
def sweep():
    """Runs jobs to their end, and checks that each budget of each is delivered exactly once."""

    def run(source, *jobs, after_step=lambda deliveries: None):
        for job_id, job in enumerate(jobs):
            source.add(job_id, job)
        deliveries = []
        while source.has_work():
            deliveries += source.step()
            after_step(deliveries)
        by_key = {(delivery.job_id, delivery.budget): delivery for delivery in deliveries}
        assert len(deliveries) == len(by_key)
        assert set(by_key) == {(i, budget) for i, job in enumerate(jobs) for budget in job.budgets}
        return by_key

    return run
