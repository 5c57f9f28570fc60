import pytest

from pytest_thinkbudget.grading.grader import Grader


@pytest.fixture(scope="module")
def grader():
    with Grader() as shared_grader:
        yield shared_grader
