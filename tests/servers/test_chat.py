import pytest
from engines import job_of
from hypothesis import given
from hypothesis import strategies as st
from stand_in_servers import Chat, HttpError, Vllm

from pytest_thinkbudget.budgets import as_budget
from pytest_thinkbudget.engine.backends.servers.chat_stream import ChatStream, Usage, part
from pytest_thinkbudget.engine.families import FAMILIES
from pytest_thinkbudget.errors import ThinkBudgetError

BOTH = job_of(prompt="think 30", budgets=(0, "unlimited"))
PLACES = ["reasoning", "reasoning_content", "tags", "closer"]


def figures(delivery):
    reply = delivery.reply
    return (reply.answer, reply.finish, reply.tokens, reply.think_tokens, reply.flags)


@pytest.mark.parametrize("shows", PLACES)
def test_off_and_unlimited(serve, engine, sweep, shows):
    source = engine(serve(Chat, shows=shows))
    source.check(as_budget(0))
    source.check(as_budget("unlimited"))
    got = sweep(source, BOTH)
    assert figures(got[0, 0]) == ("saw 0", "stop", 6, 0, ())
    assert figures(got[0, "unlimited"]) == ("saw 30", "stop", 40, None, ())
    assert got[0, "unlimited"].reply.thought == "~" * 30
    assert (source.info.backend, source.tokens.generated) == ("chat", 46)
    assert all(d.reply.cost.seconds > 0 and d.reply.cost.joules is None for d in got.values())


@pytest.mark.parametrize("shows", PLACES)
def test_a_total_limit_inside_the_thought_leaves_no_answer(serve, engine, sweep, shows):
    job = job_of(prompt="think 30", budgets=(0, "unlimited"), total_limit=4)
    got = sweep(engine(serve(Chat, shows=shows)), job)
    assert figures(got[0, "unlimited"]) == ("", "cut_off", 4, 4, ())
    assert figures(got[0, 0]) == ("saw", "cut_off", 4, 0, ())


def test_a_hidden_thought_is_counted_if_the_server_counts_it(serve, engine, sweep):
    got = sweep(engine(serve(Chat, shows="nowhere", counts=True)), BOTH)
    assert figures(got[0, "unlimited"]) == ("saw 30", "stop", 40, 31, ())


def test_a_thought_that_shows_only_in_the_total_is_charged():
    usage = Usage(prompt_tokens=10, completion_tokens=5, total_tokens=115)
    assert (usage.tokens, usage.think_tokens) == (105, 100)


def test_a_forced_budget_is_refused_with_the_reason(serve, engine, sweep):
    source = engine(serve(Chat))
    with pytest.raises(ThinkBudgetError, match=r"no token ids.*fallback:1024"):
        source.check(as_budget(1024))
    assert "cannot be forced" in sweep(source, job_of(prompt="?", budgets=(1024,)))[0, 1024].error


@pytest.mark.parametrize("shows", [*PLACES, "nowhere"])
def test_a_server_that_always_thinks_is_refused_budget_0(serve, engine, shows):
    source = engine(serve(Chat, shows=shows, thinks=True, counts=shows == "nowhere"))
    source.check(as_budget("unlimited"))
    with pytest.raises(ThinkBudgetError, match="thinks although told not to"):
        source.check(as_budget(0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thinks": False}, "shows no thought when told to think"),
        (
            {"thinks": False, "refuses": {"medium": "toy does not support thinking"}},
            "does not support thinking",
        ),
    ],
)
def test_a_server_that_never_thinks_is_refused_unlimited(serve, engine, options, message):
    source = engine(serve(Chat, **options))
    source.check(as_budget(0))
    with pytest.raises(ThinkBudgetError, match=message):
        source.check(as_budget("unlimited"))


@pytest.mark.parametrize("shows", PLACES)
def test_a_later_thought_at_budget_0_is_an_error(serve, engine, sweep, shows):
    server = serve(Chat, shows=shows)
    source = engine(server)
    server.thinks = True
    assert "thinks although told not to" in sweep(source, BOTH)[0, 0].error


def test_a_later_reply_without_a_thought_is_flagged(serve, engine, sweep):
    server = serve(Chat)
    source = engine(server)
    server.thinks = False
    got = sweep(source, BOTH)
    assert figures(got[0, "unlimited"]) == ("saw 0", "stop", 6, 0, ("no_thought",))


def test_a_reply_without_a_count_is_an_error(serve, engine, sweep):
    server = serve(Chat)
    source = engine(server)
    server.faults = ["uncounted"] * 5
    assert "how many tokens" in sweep(source, job_of(prompt="?", budgets=(0,)))[0, 0].error


@pytest.mark.parametrize("text", ["a\u2028b\x85c é", "    return '</think>'"])
def test_an_answer_arrives_as_written(serve, engine, sweep, text):
    server = serve(Chat)
    source = engine(server)
    server.says = text
    assert sweep(source, job_of(prompt="?", budgets=(0,)))[0, 0].reply.answer == text


def test_fields_that_a_hosted_api_refuses_are_left_out(serve, engine, sweep):
    refuses = {name: f"Unknown parameter: '{name}'." for name in ("top_k", "chat_template_kwargs")}
    refuses["max_tokens"] = "'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    source = engine(serve(Chat, refuses=refuses))
    assert figures(sweep(source, BOTH)[0, "unlimited"]) == ("saw 30", "stop", 40, None, ())
    assert source.notes == ["The API of toy refuses top_k, and uses its own."]


def switches_in(bodies):
    names = ("reasoning_effort", "chat_template_kwargs", "thinking")
    return sorted(str({name: body[name] for name in names if name in body}) for body in bodies)


@pytest.mark.parametrize("keyword", ["enable_thinking", "thinking"])
@pytest.mark.parametrize("refuses", [{}, {"medium": "No such effort.", "none": "No such effort."}])
def test_only_the_switch_that_the_server_obeys_is_sent(serve, engine, sweep, keyword, refuses):
    class ByKeyword(Chat):
        def is_told_to_think(self, body):
            return body.get("chat_template_kwargs", {}).get(keyword, False)

    server = serve(ByKeyword, refuses=refuses)
    source = engine(server)
    server.bodies = []
    assert {d.reply.answer for d in sweep(source, BOTH).values()} == {"saw 0", "saw 30"}
    assert str({"chat_template_kwargs": {keyword: True}}) in switches_in(server.bodies)
    assert not any({"reasoning_effort", "chat_template_kwargs"} <= set(b) for b in server.bodies)


def test_the_users_switches_replace_the_usual_ones_and_no_setting(serve, engine, sweep):
    server = serve(Chat)
    sweep(engine(server, switches_on='{"thinking": {"type": "enabled"}}'), BOTH)
    sent = {"{'reasoning_effort': 'none'}", "{'thinking': {'type': 'enabled'}}"}
    assert set(switches_in(server.bodies)) == sent
    with pytest.raises(ThinkBudgetError, match="--think-switches-off cannot set temperature"):
        engine(server, switches_off='{"temperature": 1}')


def test_a_model_that_may_not_stop_thinking_outlives_a_failed_request(serve, engine, sweep):
    server = serve(Chat, refuses={"none": "Budget 0 is invalid"})
    source = engine(server)
    with pytest.raises(ThinkBudgetError, match=r"cannot stop thinking.*is invalid.*-k unlimited"):
        source.check(as_budget(0))
    server.poison = "think 30"
    got = sweep(source, *(job_of(f"think {n}", budgets=("unlimited",)) for n in (30, 7)))
    assert "HTTP 500" in got[0, "unlimited"].error
    assert got[1, "unlimited"].reply.answer == "saw 7"


def test_a_refusal_to_stop_is_believed_where_no_thought_can_be_seen(serve, engine):
    with pytest.raises(ThinkBudgetError, match="Reasoning is mandatory"):
        engine(serve(Chat, shows="nowhere", refuses={"none": "Reasoning is mandatory"}))


def test_a_thought_that_is_neither_shown_nor_counted_is_no_budget_0(serve, engine, sweep):
    server = serve(Chat, shows="nowhere")
    source = engine(server)
    server.thinks = True
    assert "cannot stop thinking" in sweep(source, job_of("think 300", budgets=(0,)))[0, 0].error


def test_an_api_like_anthropics_gets_the_true_causes(serve, engine, sweep, monkeypatch):
    class NoBearerForTheList(Chat):
        def answer(self, path, body):
            raise HttpError(401, "Invalid bearer token")

    monkeypatch.setenv("THINKBUDGET_API_KEY", "made-up")
    server = serve(NoBearerForTheList, key="made-up", thinks=False)
    with pytest.raises(ThinkBudgetError, match=r"If the key is right.*--think-served-model"):
        engine(server)
    source = engine(server, served_model="toy")
    assert sweep(source, BOTH)[0, 0].reply.answer == "saw 0"
    with pytest.raises(ThinkBudgetError, match=r"ignore reasoning_effort.*--think-switches-on"):
        source.check(as_budget("unlimited"))
    monkeypatch.setenv("THINKBUDGET_API_KEY", "wrong")
    with pytest.raises(ThinkBudgetError, match=r"Set THINKBUDGET_API_KEY to its API key\.$"):
        engine(server, served_model="toy")


def test_replies_are_flagged_when_the_temperature_cannot_be_set(serve, engine, sweep):
    server = serve(Chat, refuses={"temperature": "'temperature' does not support 0."})
    assert {d.reply.flags for d in sweep(engine(server), BOTH).values()} == {("server_sampling",)}


def test_a_reply_that_outgrew_ollamas_context_is_an_error(serve, engine, sweep):
    got = sweep(engine(serve(Chat, context=60)), BOTH)
    assert got[0, 0].reply.flags == ()
    assert "Raise OLLAMA_CONTEXT_LENGTH" in got[0, "unlimited"].error


def test_low_ranks_go_first_and_cancelled_jobs_never(serve, engine):
    source = engine(serve(Chat), parallel=1)
    for job_id in range(4):
        source.queue.add(job_id, job_of(prompt="?", budgets=(0,), rank=int(job_id != 3)))
    source.cancel(1)
    while source.has_work():
        source.step()
    assert [delivery.job_id for delivery in source.collect()] == [3, 0, 2]


def test_vllm_behind_a_gateway_for_chat_is_a_chat_server(serve, engine):
    server = serve(Chat)
    server.owner = Vllm.owner
    assert engine(server).info.backend == "chat"


def test_the_prompted_style_is_refused(serve, engine):
    with pytest.raises(ThinkBudgetError, match="needs token ids"):
        engine(serve(Chat), style="prompted")


def test_an_api_without_a_list_of_models_needs_a_name(serve, engine):
    class Unlisted(Chat):
        def answer(self, path, body):
            raise HttpError(404, "Not Found")

    server = serve(Unlisted)
    with pytest.raises(ThinkBudgetError, match="--think-served-model"):
        engine(server)
    assert engine(server, served_model="toy").info.name == "toy"


plain = st.text("ab \n", min_size=1).map(lambda text: f"x{text}x")


@given(st.sampled_from(FAMILIES), plain, plain, st.booleans())
def test_inline_markers_part_thought_from_answer(family, thought, answer, opened):
    stream = ChatStream(1)
    after = family.before_answer + answer + family.after_answer
    stream.content = family.opener * opened + thought + family.closer + after
    parted = part(stream, FAMILIES, is_open=False if opened else None)
    assert (parted.thought, parted.answer) == (thought, answer)


class Leaky(Chat):
    """The thought begins in its own field, and runs on into the content."""

    def deltas(self, tokens, thought):
        for at, delta in enumerate(super().deltas(tokens, thought)):
            yield {"content": "The answer is 7.</think>"} if thought and at == 5 else delta


class Tagged(Chat):
    def deltas(self, tokens, thought):
        if thought:
            yield {"content": "<thought>The answer is 7.</thought>"}
        yield from super().deltas(tokens, thought)


class InParts(Chat):
    def deltas(self, tokens, thought):
        for delta in super().deltas(tokens, thought):
            [(place, text)] = delta.items()
            words = [{"type": "text", "text": text}]
            yield {
                "content": words
                if place == "content"
                else [{"type": "thinking", "thinking": words}]
            }


@pytest.mark.parametrize(
    ("kind", "options"),
    [(Leaky, {}), (Tagged, {"shows": "nowhere", "counts": True}), (InParts, {})],
)
def test_only_the_answer_is_graded(serve, engine, sweep, kind, options):
    reply = sweep(engine(serve(kind, **options)), BOTH)[0, "unlimited"].reply
    assert reply.answer == "saw 30"
    assert reply.thought


def test_a_thought_that_is_neither_shown_nor_counted_has_no_length(serve, engine, sweep):
    class Opaque(Chat):
        def events(self, body, fault):
            if "think" not in self.prompt_text(body):  # It thinks long on the first request.
                body = body | {"messages": [{"role": "user", "content": "think 200"}]}
            return super().events(body, fault)

    server = serve(Opaque, shows="nowhere")
    source = engine(server)
    short = sweep(source, job_of(prompt="think 3", budgets=("unlimited",)))[0, "unlimited"]
    assert figures(short) == ("saw 3", "stop", 12, None, ())
    asked = len(server.bodies)
    cut = sweep(source, job_of(prompt="think 30", budgets=("unlimited",), total_limit=4))
    assert figures(cut[0, "unlimited"])[:3] == ("", "cut_off", 4)
    assert len(server.bodies) == asked + 1
