"""Each family, on a template written here in its shape, and on its published template's prompts."""

import json
from dataclasses import dataclass

import pytest
from engines import END, Scripted, answer_all, job_of, sweep
from projects import CHECKOUT, need

from pytest_thinkbudget.engine.families import detect_family
from pytest_thinkbudget.engine.prompts import PROMPTED_OPENING
from pytest_thinkbudget.engine.settings import Settings, checked_settings
from pytest_thinkbudget.engine.template import ChatTemplate
from pytest_thinkbudget.errors import ThinkBudgetError

TURNS = "{% for m in messages %}({{ m.role }}: {{ m.content }}){% endfor %}"
ASKED = "(user: QQ)"
NO_THINK = "{% set off = messages | selectattr('content', 'in', ['/no_think']) | list %}"
HARMONY = "<|start|>assistant<|channel|>final<|message|>"


def switched(on, off, switch="enable_thinking"):
    return TURNS + f"{{% if {switch} %}}{{{{ {on!r} }}}}{{% else %}}{{{{ {off!r} }}}}{{% endif %}}"


@dataclass
class Shape:
    template: str
    on: str  # the text that the model must be given, with thinking on
    off: str
    opener: str = "<think>"
    closer: str = "</think>"
    before: str = "\n\n"  # what the model writes around its answer
    after: str = ""


EMPTY = "<think>\n\n</think>\n\n"
OPEN = ASKED + "<think>\n"
GRANITE = "Think in <think></think>, answer in <response></response>."
CHANNELS = "Valid channels: analysis, final. Effort: "
ANALYSIS = "<|channel|>analysis<|message|>"
SHAPES = {
    "qwen3.5": Shape(switched("<think>\n", EMPTY), OPEN, ASKED + EMPTY),
    "qwen3": Shape(switched("", EMPTY), OPEN, ASKED + EMPTY),
    "glm-4.6": Shape(
        switched("", "/nothink<think></think>"), OPEN, ASKED + "/nothink<think></think>"
    ),
    "smollm3": Shape(
        NO_THINK + "Use <think> tags." + switched("", EMPTY, "enable_thinking and not off"),
        "Use <think> tags." + OPEN,
        "Use <think> tags." + ASKED + EMPTY,
    ),
    "glm-4.7": Shape(switched("<think>", "</think>"), ASKED + "<think>", ASKED + "</think>"),
    "nemotron-3": Shape(switched("<think>\n", "<think></think>"), OPEN, ASKED + "<think></think>"),
    "nemotron-nano-v2": Shape(
        NO_THINK + switched("<think>\n", "<think></think>", "not off"),
        OPEN,
        f"(system: /no_think){ASKED}<think></think>",
    ),
    "r1-distill": Shape(TURNS + "{{ '<think>\\n' }}", OPEN, OPEN + "</think>\n\n"),
    "gemma-4": Shape(
        switched("", "<|channel>thought\n<channel|>"),
        ASKED + "<|channel>thought\n",
        ASKED + "<|channel>thought\n<channel|>",
        "<|channel>",
        "<channel|>",
        before="",
    ),
    "gpt-oss": Shape(
        CHANNELS + "{{ reasoning_effort }}" + TURNS,
        f"{CHANNELS}medium{ASKED}{ANALYSIS}",
        f"{CHANNELS}low{ASKED}{ANALYSIS}<|end|>{HARMONY}",
        "<|channel|>",
        "<|end|>",
        before=HARMONY,
    ),
    "ministral-3": Shape(
        "{% if messages[0].role != 'system' %}Use [THINK] first.{% endif %}" + TURNS,
        f"Use [THINK] first.{ASKED}[THINK]",
        f"Use [THINK] first.{ASKED}[THINK][/THINK]",
        "[THINK]",
        "[/THINK]",
        before="",
    ),
    "granite-3.3": Shape(
        f"{{% if thinking %}}{GRANITE}{{% endif %}}" + TURNS,
        f"{GRANITE}{ASKED}<think>",
        ASKED,
        before="<response>",
        after="</response>",
    ),
}


def model_of(shape, *, one_token_markers, on=None):
    """It only thinks or answers if it is given exactly the right text."""
    on = on or shape.on
    wholes = [
        f"{on}hmm, hmm{shape.closer}{shape.before}thought out{shape.after}{END}",
        f"{on}hmm[cut]{shape.closer}{shape.before}hurried{shape.after}{END}",
        f"{shape.off}offhand{END}",
    ]

    def speak(text):
        return next(whole for whole in wholes if whole.startswith(text))[len(text) :]

    controls = (shape.opener, shape.closer) if one_token_markers else ()
    return Scripted(shape.template, speak, controls)


@pytest.mark.parametrize("one_token_markers", [True, False])
@pytest.mark.parametrize("name", SHAPES)
def test_a_family_works_off_cut_and_whole_with_no_flag(name, one_token_markers):
    shape = SHAPES[name]
    replies = sweep(model_of(shape, one_token_markers=one_token_markers), [0, 3, 50, "unlimited"])
    seen = {b: (r.thought, r.answer, r.finish, r.think_tokens) for b, r in replies.items()}
    whole = ("hmm, hmm", "thought out", "stop", 8 + (1 if one_token_markers else len(shape.closer)))
    assert seen == {
        0: ("", "offhand", "stop", 0),
        3: ("hmm", "hurried", "forced", 3),
        50: whole,
        "unlimited": whole,
    }


ON, OFF = "enable_thinking=True", "enable_thinking=False"
CLOSED = "</think>\n\n"
# The family; then with thinking on, and off: which published prompt it is, and what is added.
PUBLISHED = {
    "GLM-4.6": ("<think>", ON, "<think>\n", OFF, ""),
    "GLM-4.7": ("<think>", ON, "", OFF, ""),
    "SmolLM3": ("<think>", ON, "<think>\n", OFF, ""),
    "Nemotron-3": ("<think>", ON, "", OFF, ""),
    "Nemotron-Nano-v2": ("<think>", "default", "", "system /no_think", ""),
    "Qwen3-": ("<think>", ON, "<think>\n", OFF, ""),
    "Qwen3.5": ("<think>", ON, "", OFF, ""),
    "before-llamacpp-patch": ("<think>", "default", "", "default", CLOSED),
    "R1-Distill-Llama": ("<think>", "default", "", "default", CLOSED),
    "R1-Distill-Qwen": ("<think>", ON, "", OFF, ""),
    "QwQ": ("<think>", ON, "", OFF, ""),
    "gemma-4": ("gemma", ON, "<|channel>thought\n", OFF, ""),
    "granite-3.3": ("granite", "thinking=True", "<think>", "default", ""),
    "granite-4": ("prompted", "default", PROMPTED_OPENING, "default", ""),
    "Ministral": ("ministral", "default", "[THINK]", "default", "[THINK][/THINK]"),
    "gpt-oss": (
        "gpt-oss",
        "default",
        ANALYSIS,
        "reasoning_effort=low",
        f"{ANALYSIS}<|end|>{HARMONY}",
    ),
}


def replaying(prompts):
    """A model whose template gives these prompts. It has none for two switches at once."""

    def render(messages, switches):
        *system, question = (message["content"] for message in messages)
        asked = ",".join(f"{name}={value}" for name, value in switches.items())
        if asked in ("", "thinking=False", "reasoning_effort=medium"):
            asked = "default"
        return prompts[f"system {system[0]}" if system else asked].replace("QQ", question)

    model = Scripted("")
    model.render = render
    return model


def test_every_published_template_gets_its_family_and_its_prompts():
    file = CHECKOUT.parent / "shared" / "rendered-prompts.json"
    need("../shared/rendered-prompts.json", file.is_file())
    got, expected, used = {}, {}, set()
    for template, prompts in json.loads(file.read_text()).items():
        used.add(name := next(name for name in PUBLISHED if name in template))
        family, on, opening, off, ending = PUBLISHED[name]
        expected[template] = [family, prompts[on] + opening, prompts[off] + ending]
        got[template] = [detect_family(replaying(prompts), Settings()).name]
        for budget in (50, 0):
            sweep(model := replaying(prompts), [budget])
            got[template].append(model.texts_read[0])
    assert got == expected
    assert used == set(PUBLISHED)


@pytest.mark.parametrize("name", SHAPES)
def test_a_template_gets_one_switch_at_most_and_only_its_own(name):
    model, sent = Scripted(SHAPES[name].template), []
    render = model.render

    def watched(messages, switches):
        sent.extend([list(switches)] * (messages[-1]["content"] == "QQ"))
        return render(messages, switches)

    model.render = watched
    sweep(model, [0, 50])
    names = ("enable_thinking", "thinking", "reasoning_effort")
    assert sent == [[name for name in names if name in model.chat_template][:1]] * 2


def test_switches_can_be_set_for_a_template_with_efforts_of_its_own():
    template = (
        "{% if reasoning_effort | default('nil') not in ['nil', 'high'] %}"
        "{{ raise_exception('no such effort') }}{% endif %}"
    ) + switched("<think>\n", EMPTY, "reasoning_effort == 'high'")
    model = model_of(Shape(template, OPEN, ASKED + EMPTY), one_token_markers=True)
    with pytest.raises(ThinkBudgetError, match=r"closes the thought.*--think-switches-on"):
        sweep(model, [50])
    high = '{"reasoning_effort": "high"}'
    replies = sweep(model, [0, 50], switches_on=high)
    assert [replies[budget].answer for budget in (0, 50)] == ["offhand", "thought out"]
    with pytest.raises(ThinkBudgetError, match=r"no such effort.*--think-switches-off"):
        sweep(model, [50], switches_on=high, switches_off='{"reasoning_effort": "low"}')


@pytest.mark.parametrize("name", ["switches_on", "switches_off"])
@pytest.mark.parametrize("text", ["", "{thinking: true}", "[]", "null", '"high"', 3])
def test_switches_that_are_no_json_object_are_refused_by_name(name, text):
    with pytest.raises(ThinkBudgetError, match=f"^{name}: .*Give a JSON object"):
        checked_settings({name: text})


def test_the_stub_ignores_switches():
    jobs = [job_of("?", budgets=(0, 9))]
    ours, usual = answer_all(jobs, switches_on="{}", switches_off="{}"), answer_all(jobs)
    assert [reply.answer for reply in ours.values()] == [reply.answer for reply in usual.values()]


def test_a_system_prompt_that_removes_the_instruction_to_think_still_gets_a_thought():
    on = f"(system: Be brief.){ASKED}[THINK]"
    model = model_of(SHAPES["ministral-3"], one_token_markers=True, on=on)
    assert sweep(model, [50], system="Be brief.")[50].thought == "hmm, hmm"


def test_a_system_prompt_that_switches_thinking_off_is_refused():
    with pytest.raises(ThinkBudgetError, match="Take /no_think out of --think-system"):
        sweep(Scripted(SHAPES["smollm3"].template), [50], system="/no_think")


def test_a_switch_inside_a_task_is_only_text():
    model = Scripted(SHAPES["nemotron-nano-v2"].template)
    sweep(model, [50], prompt="/no_think")
    assert model.texts_read == ["(user: /no_think)<think>\n"]


@pytest.mark.parametrize(
    ("template", "controls", "reason"),
    [
        (switched("<muse>", ""), (), "no markers that are known"),
        (TURNS + "{# <seed:think> #}", (), "the switch changes nothing"),
        (TURNS, ("<think>", "</think>"), "never uses them"),
    ],
)
def test_an_unknown_family_is_refused_with_the_overrides(template, controls, reason):
    with pytest.raises(ThinkBudgetError, match=f"{reason}.*--think-open-marker.*--think-style"):
        sweep(Scripted(template, controls=controls), [50])


def test_a_server_whose_hidden_template_takes_an_effort_is_not_taken_for_a_plain_model():
    model = Scripted("Effort: {{ reasoning_effort }}" + TURNS)
    model.chat_template = ""
    with pytest.raises(ThinkBudgetError, match=r"takes a reasoning_effort.*--think-switches-on"):
        sweep(model, [50])


def test_markers_can_be_named():
    shape = Shape(
        switched("<muse>", ""), ASKED + "<muse>", ASKED + "<muse></muse>", "<muse>", "</muse>", ""
    )
    model = model_of(shape, one_token_markers=False)
    replies = sweep(model, [0, 3, 50], open_marker="<muse>", close_marker="</muse>")
    assert [replies[b].answer for b in (0, 3, 50)] == ["offhand", "hurried", "thought out"]


def test_a_model_with_no_thinking_mode_is_led_to_reason_first():
    def speak(text):
        if "final answer" in text or text == ASKED:
            return f"4{END}"
        return f"two and two{END}"[len(text.rpartition("\n")[2]) :]

    model = Scripted(TURNS, speak)
    replies = sweep(model, [0, 3, 50])
    seen = {
        b: (r.thought, r.answer, r.finish, r.think_tokens, r.tokens) for b, r in replies.items()
    }
    assert seen == {
        0: ("", "4", "stop", 0, 2),
        3: ("two", "4", "forced", 3, 5),
        50: ("two and two", "4", "stop", 12, 14),
    }
    assert not any(END in text for text in model.texts_read)


def test_a_template_cannot_reach_python():
    template = ChatTemplate("{{ messages.__class__.__mro__[1].__subclasses__() }}")
    with pytest.raises(ThinkBudgetError, match="chat template failed"):
        template.render([], {})
