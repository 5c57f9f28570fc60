"""A prompt's tokens with thinking on and off, and the tokens that close a thought."""

import re
from functools import lru_cache

from pytest_thinkbudget.conversations import Conversation, Message, as_dicts
from pytest_thinkbudget.engine.backend import Backend
from pytest_thinkbudget.engine.families import PROMPTED, Family, find_switches
from pytest_thinkbudget.engine.settings import Settings, Switches
from pytest_thinkbudget.errors import PromptError, ThinkBudgetError

PROMPTED_OPENING = "Let me think this through step by step first.\n\n"
PROMPTED_CLOSING = "\n\nHere is my final answer.\n"

# What a tokenizer could take for a control token, or a template for a switch or a marker.
_MARKER_LIKE = re.compile(r"<[^<>\s]{1,60}>|\[/?[A-Za-z_]{3,30}\]|/no_?think|/think")
# Noncharacters, which Unicode sets aside for a program's own use, stand in for such text.
_STAND_IN = re.compile("\ufdd0([0-9]+)\ufdd1")
_SENTINEL = "\ufdd2"


class Prompter:
    """With thinking on, a prompt always ends inside an open thought; with it off, never."""

    def __init__(self, backend: Backend, family: Family, settings: Settings) -> None:
        self._backend = backend
        self._family = family
        self._system = settings.system
        self._is_control = lru_cache(4096)(lambda text: len(backend.tokenize(text)) == 1)
        self._off_switch = ""
        self._on_switches, self._off_switches = find_switches(backend, settings)
        if family is PROMPTED:
            self._on_switches = self._off_switches
            self._on_ending, self._off_ending = PROMPTED_OPENING, ""
            closing = PROMPTED_CLOSING
        else:
            self._on_ending, self._off_ending = self._find_opening(), self._find_off_ending()
            closing = family.closer + family.before_answer
        self.closing_tokens = backend.tokenize(closing)
        self.cut_tokens = backend.tokenize(settings.cut_words + closing)

    def tokens(self, prompt: Conversation, *, thinking: bool) -> list[int]:
        hidden: list[str] = []

        def hide(match: re.Match[str]) -> str:
            hidden.append(match[0])
            return f"\ufdd0{len(hidden) - 1}\ufdd1"

        hiding = f"{_MARKER_LIKE.pattern}|\ufdd0"
        messages = tuple(Message(each.role, re.sub(hiding, hide, each.content)) for each in prompt)
        ending = self._on_ending if thinking else self._off_ending
        first, *rest = _STAND_IN.split(self._render(messages, thinking=thinking) + ending)
        pieces = [first]
        for number, following in zip(rest[::2], rest[1::2], strict=True):
            text = hidden[int(number)]
            if len(text) > 1 and self._is_control(text):
                # Tokenized in two pieces, it cannot be recognized.
                pieces[-1] += text[0]
                pieces.append(text[1:] + following)
            else:
                pieces[-1] += text + following
        tokens = [token for piece in pieces for token in self._backend.tokenize(piece)]
        start = list(self._backend.start_tokens)
        return tokens if tokens[: len(start)] == start else start + tokens

    def plain_switches(self) -> dict[str, Switches]:
        """The keywords with which the template alone gives these prompts, "on" and "off".

        Only then can a server's own chat route be trusted to ask what was asked here.
        """
        source = self._backend.chat_template
        modes = {
            "on": (not self._on_ending, self._on_switches),
            "off": (not (self._off_ending or self._off_switch), self._off_switches),
        }
        is_steady = source and "strftime_now" not in source
        return {mode: switches for mode, (plain, switches) in modes.items() if plain and is_steady}

    def _render(self, prompt: Conversation, *, thinking: bool) -> str:
        messages = as_dicts(prompt, self._system, None if thinking else self._off_switch)
        text = self._backend.render(messages, self._on_switches if thinking else self._off_switches)
        for message in prompt[:-1] or prompt:
            # Its first word will do. Templates trim, and some escape what they quote.
            if (word := re.search(r"\w+|\ufdd2", message.content)) and word[0] not in text:
                raise PromptError(
                    f"The chat template of {self._backend.info.name} leaves out a "
                    f"{message.role} message. Use a chat or instruct model that takes them."
                )
        return text

    def _reply_start(self, *, thinking: bool) -> str:
        """What the template puts after the user's words."""
        return self._render((Message("user", _SENTINEL),), thinking=thinking).rpartition(_SENTINEL)[
            2
        ]

    def _is_closed(self, reply_start: str) -> bool:
        return reply_start.rstrip().endswith(self._family.closer)

    def _find_opening(self) -> str:
        start = self._reply_start(thinking=True)
        if self._is_closed(start):
            raise ThinkBudgetError(
                f"The chat template of {self._backend.info.name} closes the thought although "
                "thinking is switched on, so no budget would be used. Take /no_think out of "
                "--think-system, give the template's keywords with --think-switches-on, or pass "
                "--think-style=prompted if the model cannot think."
            )
        family = self._family
        return "" if family.opener in start else family.opener + family.after_opener

    def _find_off_ending(self) -> str:
        family = self._family
        if family.off_is_plain or self._is_closed(self._reply_start(thinking=False)):
            return ""
        # Some templates ignore the keyword and look for this switch in a message.
        self._off_switch = "/no_think"
        if self._is_closed(self._reply_start(thinking=False)):
            return ""
        self._off_switch = ""
        is_open = family.opener in self._reply_start(thinking=False)
        opening = "" if is_open else family.opener + family.after_opener
        return opening + family.closer + family.before_answer
