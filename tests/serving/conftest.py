import pytest
from projects import Project
from tiny_models import write_model


@pytest.fixture(scope="session")
def sums_run(tmp_path_factory):
    """The stub on sums, with no visible test."""
    project = Project(tmp_path_factory.mktemp("sums"))
    project.sums(count=40)
    return project.run("--budget=256,2048", "--think-system=Be brief.")


@pytest.fixture(scope="session")
def endless_run(tmp_path_factory, tiny_model):
    """A real model that never ends its thought or its answer, but for its limits."""
    project = Project(tmp_path_factory.mktemp("endless"))
    model = write_model(project.path / "m.gguf", context=40_000, chain=("Ċ", "a", "b", "c", "a"))
    project.sums(count=2)
    limits = ("--think-answer-limit=40", "--think-threads=1", "--think-probes=false")
    return project.run(f"--think-model={model}", "--budget=30", "--think-cut-words=", *limits)
