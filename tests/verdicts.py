"""Verdicts on replies that need no sandbox."""

from pytest_thinkbudget.grading.grader import Grader
from pytest_thinkbudget.tasks.task import Task

grade = Grader().grade


def graded(reply, **fields):
    return grade(Task(**{"id": 1, "prompt": "?"} | fields), reply)
