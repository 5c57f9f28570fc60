from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings
from projects import Project, need

pytest_plugins = ["pytester"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of benchmark files and published recordings beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the benchmark files and recordings in ../shared")
    return folder


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """Gives the path of a tiny F32 GGUF file of an architecture, written once."""
    need("llama-cpp-python", find_spec("llama_cpp"))
    from tiny_models import write_model

    folder = tmp_path_factory.mktemp("models")
    return cache(lambda architecture: write_model(folder / f"{architecture}.gguf", architecture))


@pytest.fixture
def project(tmp_path):
    """An empty folder in which real pytest runs are made."""
    return Project(tmp_path)
