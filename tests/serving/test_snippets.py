"""Every printed snippet is run, from another folder."""

import os
import re
import subprocess
import sys

import httpx
import pytest
from endpoints import PATH, Endpoint
from engines import job_of
from llama_servers import LlamaServerProcess
from made_records import run_of, sweep
from projects import SHORT_REPLIES, STARTER
from tiny_models import CHATML, OPENING_TEMPLATE, SILENT_TEMPLATE, write_model

from pytest_thinkbudget.analysis import summarize
from pytest_thinkbudget.engine.runners import open_runner
from pytest_thinkbudget.records.reading import load_run
from pytest_thinkbudget.reports.snippets import deployment, server_flags

OWN_POLICY = """
from pytest_thinkbudget import register_policy

class Mine:
    spec, needs = "mine", (1024,)
    def decide(self, attempts):
        return attempts.ask(1024)

register_policy("mine", lambda _: Mine())
"""
SCHEMA = {"response_format": {"type": "json_object"}}


def printed(text, language):
    return re.findall(rf"(?s)```{language}\n(.*?)\n```", text)


def assert_they_run(snippets, folder, home, **request):
    folder.mkdir()
    for language, code in snippets:
        if language == "python":
            variables = os.environ | {"HOME": str(home)}
            assert subprocess.check_output([sys.executable, "-c", code], cwd=folder, env=variables)
        else:
            command = ["bash", "-c", f"exec {code} --port=0"]
            with Endpoint(command=command, cwd=folder, HOME=str(home)) as endpoint:
                assert endpoint.post(**request).is_success


def test_those_of_the_terminal_and_the_markdown_run_and_name_no_home(project):
    project.sums(count=20)
    variables = os.environ | {"HOME": str(project.path)}
    run = project.run("--think-out=it's a $run", "--think-limit=10", env=variables)
    text = (run.folder / "summary.md").read_text()
    (resume, serve), [python] = printed(text, "bash"), printed(text, "python")
    assert all(f"    {line}\n" in run.output for line in (resume, serve, *python.split("\n")))
    assert str(project.path) not in text + (run.folder / "report.html").read_text()
    elsewhere = project.path / "elsewhere"
    assert_they_run([("bash", serve), ("python", python)], elsewhere, project.path)
    command = ["bash", "-c", f"pytest {project.path}/test_sums.py {resume}"]
    subprocess.run(command, cwd=elsewhere, env=variables | {"PATH": PATH}, check=True)
    assert len(run.records) == 40


TASKS = {
    "number": "answer=n",
    "math": "answer='x+1', kind='math'",
    "text": "answer='Lima'",
    "choice": "answer='A', choices=['x', 'y']",
    "json": "answer={'a': n}, schema={'type': 'object'}",
    "code": "visible='assert f(1) == 2', hidden='assert f(2) == 3'",
    "custom": "visible=lambda answer: True",
}


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        *((kind, "sure:0.9/1024") for kind in ("number", "math", "text", "choice")),
        *((kind, "escalate:0,1024") for kind in ("json", "code", "custom")),
        *((kind, "agree:0,0/1024") for kind in ("json", "code", "number")),
        ("starter", "converge:256,1024"),
        ("starter", "escalate:0,1024"),
        ("number", "confident:0,1024"),
        ("number", "confident:0,1024@first/confident-own-0-1024.json"),
        ("number", "mine"),
    ],
)
def test_they_run_for_each_kind_of_task_and_policy(project, kind, spec):
    project.write("conftest.py", OWN_POLICY)
    own = project.write(
        "test_own.py",
        f"""
        import pytest
        from pytest_thinkbudget import Task
        tasks = [Task(id=n, prompt=f"{{n}}?", {TASKS.get(kind)}) for n in range(8)]
        @pytest.mark.thinkbudget(tasks=tasks)
        def test_own(task, budgeted_model, grade):
            grade(task, budgeted_model.ask(task.prompt))
        """,
    )
    tests = [STARTER, "--think-limit=12"] if kind == "starter" else [own]
    if "@" in spec:
        project.run(*tests, "--think-policy=confident:0,1024", "--think-out=first")
    project.write(
        "prefer.py",
        f"""
        from pytest_thinkbudget.analysis.summary import SuiteSummary
        SuiteSummary.recommended = {spec!r}
        """,
    )
    run = project.run(*tests, f"--think-policy={spec}", "-p", "prefer")
    text = (run.folder / "summary.md").read_text()
    commands = [code for code in printed(text, "bash") if "--think-resume" not in code]
    assert len(commands) == (0 if (kind, spec[:5]) == ("code", "agree") else 1)
    request = SCHEMA if "requests bring a schema" in text else {}
    request = {"kind": "number"} if "requests name their" in text else request
    if kind == "choice":
        request = {"messages": [{"role": "user", "content": "Which?\nA. this\nB. that"}]}
    snippets = [*(("bash", code) for code in commands), ("python", *printed(text, "python"))]
    assert_they_run(snippets, project.path / "elsewhere", "/nowhere", **request)


def test_records_that_are_no_runs_folder_get_none():
    summary = summarize(run_of(sweep({0: 0, 100: 40})))
    assert deployment(summary, summary.suites[0]) == server_flags(summary, summary.suites[0]) == []


NO_THINK = CHATML + "<think>{% if '/no_think' in messages[0].content %}</think>{% endif %}"
GRANITE = "{% if thinking %}Use <think></think><response></response>{% endif %}" + CHATML
TEMPLATES = {  # and the budgets that get flags
    "opens": (OPENING_TEMPLATE, [0, "unlimited"]),
    "silent": (SILENT_TEMPLATE, [0]),
    "granite": (GRANITE, [0]),
    "no_think": (NO_THINK, ["unlimited"]),
    "effort": ("Valid channels: analysis. {{ reasoning_effort }}" + CHATML, []),
    "dated": ("{{ strftime_now('%Y') }}" + OPENING_TEMPLATE, []),
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_llama_servers_flags_are_printed_only_where_they_give_the_measured_prompt(
    project, name, request, tiny_model
):
    template, with_flags = TEMPLATES[name]
    model = write_model(project.path / "m.gguf", template=template)
    project.sums(count=1)
    options = (*SHORT_REPLIES, "--budget=6", "--think-top-k=7")
    run = load_run([project.run(f"--think-model={model}", *options).folder])
    runner = open_runner(run.info.settings)
    request.addfinalizer(runner.close)
    for budget in (0, 6, "unlimited"):
        summary = summarize(run)
        suite = type("Suite", (), {"name": "sums", "recommended": f"fixed:{budget}"})
        snippets = server_flags(summary, suite)
        assert bool(snippets) == (budget in with_flags)
        for snippet in snippets:
            words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {snippet.code}"])
            server = LlamaServerProcess(model, *words.decode().split("\0")[:-1])
            request.addfinalizer(server.stop)
            body = {"messages": [{"role": "user", "content": "Q"}]}
            [rollout], _ = runner._forcing.rollouts(job_of("Q", budgets=(budget,)))
            with httpx.Client(base_url=server.url, trust_env=False, verify=False) as client:
                prompt = client.post("/apply-template", json=body).json()["prompt"]
                assert prompt == runner._backend.detokenize(rollout.prompt)
                sampling = client.get("/props").json()["default_generation_settings"]["params"]
                assert (sampling["top_k"], round(sampling["temperature"], 3)) == (7, 0.6)
        summary.settings["system"] = "Be brief."
        assert server_flags(summary, suite) == []
