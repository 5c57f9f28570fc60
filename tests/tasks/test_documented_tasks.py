"""The examples in docs/tasks.md, as they are printed."""

import re

import httpx
import pytest
from projects import CHECKOUT
from verdicts import grade

from pytest_thinkbudget import ThinkBudgetError


def example(heading):
    section = (CHECKOUT / "docs" / "tasks.md").read_text().partition(f"### {heading}\n")[2]
    return re.search(r"(?ms)^```\w+\n(.*?)^```$", section)[1]


def test_the_json_and_sql_examples_run_and_can_escalate(project):
    project.write("orders.tasks.yaml", example("JSON tasks"))
    project.write("test_sql.py", example("SQL on a throwaway database"))
    run = project.run("--budget=1024")
    assert "read as json" in run.output
    escalated = {row["suite"] for row in run.summary["policies"] if "escalate" in row["policy"]}
    assert escalated == {"all", "orders", "sql"}


@pytest.mark.parametrize(
    ("query", "visible", "hidden"),
    [
        ("SELECT item, total(count) FROM orders GROUP BY 1 ORDER BY 2;", True, True),
        ("SELECT item, count FROM orders", True, False),
        ("WITH r AS (SELECT 1 UNION ALL SELECT 1 FROM r) SELECT count(*) FROM r", False, False),
        ("SELECT cost FROM orders", False, False),
    ],
)
def test_the_sql_example(query, visible, hidden):
    exec(example("SQL on a throwaway database"), names := {})
    verdict = grade(names["totals"], f"Here:\n```sql\n{query}\n```")
    assert (verdict.visible_pass, verdict.hidden_pass) == (visible, hidden)


def test_the_judge_example(monkeypatch):
    said = iter([(200, "Yes."), (200, "no"), (200, "Perhaps"), (503, "yes")])

    def judge(request):
        status, word = next(said)
        return httpx.Response(status, json={"choices": [{"message": {"content": word}}]})

    monkeypatch.setenv("JUDGE_URL", "http://judge.invalid/v1/chat/completions")
    monkeypatch.setenv("JUDGE_MODEL", "judge")
    monkeypatch.setattr(httpx, "post", httpx.Client(transport=httpx.MockTransport(judge)).post)
    exec(example("A model as judge"), names := {})
    assert [grade(names["ice"], "Light.").hidden_pass for _ in range(2)] == [True, False]
    for cause in ("Perhaps", "503"):
        with pytest.raises(ThinkBudgetError, match=f"broken.*{cause}"):
            grade(names["ice"], "Light.")
