"""What is served is what was measured: each task's answer and tokens, streamed and not."""

import json

import pydantic
import pytest
from endpoints import Endpoint
from llama_servers import LlamaServerProcess
from projects import SHORT_REPLIES, Project
from stand_in_servers import Vllm

from pytest_thinkbudget.analysis.replay import SuiteReplay
from pytest_thinkbudget.policies import parse_policy
from pytest_thinkbudget.records.reading import load_run

SPECS = (
    "fixed:{1}",
    "escalate:0,{0},{1}",
    "continue:0,{0},{1},unlimited",
    "fallback:{1}",
    "agree:0,0/{1},{1}",
    "converge:{0},{1},unlimited",
    "confident:0,{1}",
)
BUDGETS = {"stub": (128, 512), "qwen35": (4, 24)}
CHECK = "def is_even(answer):\n    return sum(answer.encode()) % 2 == 0\n"
TESTS = """
import pytest
from checks import is_even
from pytest_thinkbudget import Task

tasks = [Task(id=n, prompt=f"What is {n} + 1?", answer=n + 1, visible=is_even) for n in range(16)]

@pytest.mark.thinkbudget(tasks=tasks)
def test_sums(task, budgeted_model, grade):
    grade(task, budgeted_model.ask(task.prompt))
"""


@pytest.fixture(scope="module", params=BUDGETS)
def checked_run(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("checked"))
    project.write("checks.py", CHECK)
    project.write("test_sums.py", TESTS)
    options = [f"--think-policy={spec.format(*BUDGETS[request.param])}" for spec in SPECS]
    if request.param != "stub":
        model = request.getfixturevalue("tiny_model")(request.param)
        options += [f"--think-model={model}", *SHORT_REPLIES, "--think-temperature=2"]
    run = project.run(*options, "--budget=0", "--think-seed=7", "--think-system=Be exact.")
    return run.folder, BUDGETS[request.param]


def assert_serves_its_replay(endpoint, folder, spec):
    records = load_run([folder]).records
    replay, policy = SuiteReplay(records, 1), parse_policy(spec).fitted_to(records, 1)
    for task in replay.by_task:
        committed, bill = replay._run(policy.for_task(records[0].suite, task), task, 0)
        prompt = f"What is {int(task)} + 1?"
        answer, _, finish, usage, outcome = whole = endpoint.whole(prompt)
        assert endpoint.streamed(prompt) == whole
        assert (answer, outcome["budget"]) == (committed.answer, committed.budget)
        assert (usage.completion_tokens, usage.prompt_tokens) == (bill.tokens, bill.prompt_tokens)
        assert outcome["passed_check"] == committed.visible_pass
        assert finish == ("length" if committed.finish == "cut_off" else "stop")


@pytest.mark.parametrize("spec", SPECS)
def test_each_policy_serves_its_replay(checked_run, spec):
    folder, budgets = checked_run
    spec, check = spec.format(*budgets), f"--check={folder.parent}/checks.py:is_even"
    with Endpoint(folder, f"--policy={spec}", check) as endpoint:
        assert_serves_its_replay(endpoint, folder, spec)


def test_the_default_is_the_recommendation_with_the_suites_kind_of_answer(sums_run):
    spec = sums_run.summary["suites"][0]["recommendation"]["policy"]
    assert spec.startswith("sure:")
    with Endpoint(sums_run.folder) as endpoint:
        assert [model.id for model in endpoint.client.models.list()] == ["stub"]
        assert endpoint.client.models.retrieve("stub").id == "stub"
        assert endpoint.whole("?")[-1].items() >= {"policy": spec, "simulated": True}.items()
        assert_serves_its_replay(endpoint, sums_run.folder, spec)


def test_sure_serves_its_replay_on_a_real_model(project, tiny_model):
    project.sums(count=10)
    project.write(
        "sitecustomize.py",
        """
        from pytest_thinkbudget.engine import probes
        probes.THOUGHT_TOKENS_PER_PROBE_TOKEN, probes.LONGEST_WAIT_TOKENS = 0.3, 3
        probes.ProbeForm.filling = lambda _, text: "7" if len(text) > 1 else None
        """,
    )
    dense = {"PYTHONPATH": str(project.path)}
    run = project.run(
        f"--think-model={tiny_model('llama')}", *SHORT_REPLIES, "--budget=60", env=dense
    )
    with Endpoint(run.folder, "--policy=sure:0.6/60", **dense) as endpoint:
        assert_serves_its_replay(endpoint, run.folder, "sure:0.6/60")
        assert any("boxed{7}" in endpoint.whole(f"What is {n} + 1?")[0] for n in range(10))


def test_a_run_on_a_file_is_served_by_replicas_of_llama_server(project, tiny_model, request):
    project.sums()
    model = tiny_model("llama")
    run = project.run(
        f"--think-model={model}", *SHORT_REPLIES, "--budget=24", "--think-temperature=0"
    )
    servers = [LlamaServerProcess(model) for _ in range(2)]
    for server in servers:
        request.addfinalizer(server.stop)
    urls = ",".join(server.url for server in servers)
    with Endpoint(run.folder, "--policy=fixed:24", f"--model={urls}") as endpoint:
        for (task, budget, _), record in run.records.items():
            if budget and "\N{REPLACEMENT CHARACTER}" not in record["answer"]:
                assert endpoint.streamed(f"What is {int(task)} + 1?")[0] == record["answer"]
            elif budget:  # The server mends broken UTF-8 in a way of its own.
                assert (
                    endpoint.whole(f"What is {int(task)} + 1?")[3].completion_tokens
                    == record["tokens"]
                )
    assert all(server.counter("tokens_predicted_total") for server in servers)


def test_a_run_on_vllm_is_served_from_it(project, request):
    server = Vllm()
    request.addfinalizer(server.stop)
    project.sums()
    run = project.run(f"--think-model={server.url}", "--budget=100", "--think-probes=false")
    with Endpoint(run.folder, "--policy=fixed:100") as endpoint:
        assert_serves_its_replay(endpoint, run.folder, "fixed:100")
        assert endpoint.streamed("think 500")[:2] == ("saw 100", "~" * 100)
        assert len(list(endpoint.ask("think 500", stream=True))) > 4
        server.stop()
        assert endpoint.post().status_code == endpoint.http.get("/health").status_code == 503


class Order(pydantic.BaseModel):
    count: int


def test_a_requests_schema_is_the_visible_test_and_the_content_is_its_json(project):
    schema = Order.model_json_schema() | {"additionalProperties": False}
    tasks = [
        {"id": n, "prompt": f"Order {n}.", "answer": {"count": n}, "schema": schema}
        for n in range(20)
    ]
    project.write("orders.tasks.jsonl", "\n".join(map(json.dumps, tasks)))
    run = project.run("--budget=512")
    with Endpoint(run.folder, "--policy=escalate:0,512") as endpoint:
        form = {"type": "json_schema", "json_schema": {"name": "order", "schema": schema}}
        budgets = set()
        for task in tasks:
            content, *_, outcome = whole = endpoint.whole(task["prompt"], response_format=form)
            assert endpoint.streamed(task["prompt"], response_format=form) == whole
            draft = run.records[str(task["id"]), 0, 0]
            record = draft if draft["visible_pass"] else run.records[str(task["id"]), 512, 0]
            assert json.loads(content) == json.loads(record["extracted"])
            budgets.add(outcome["budget"])
            if record["hidden_pass"]:
                messages = [{"role": "user", "content": task["prompt"]}]
                parsed = endpoint.client.chat.completions.parse(
                    model="stub", messages=messages, response_format=Order
                )
                assert parsed.choices[0].message.parsed == Order(count=task["id"])
        assert budgets == {0, 512}
        assert "goes by a check, and none was given" in endpoint.post().json()["error"]["message"]
