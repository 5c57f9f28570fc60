"""Turns a reply's tokens into text while it is being made.

What is sent is the start of the finished reply's thought and answer, so half a character and
what may yet become a marker wait. Only a model that goes back to thinking takes an answer back.
"""

from pytest_thinkbudget.engine.families import PROMPTED, Family
from pytest_thinkbudget.engine.jobs import Delta
from pytest_thinkbudget.engine.markers import Marker, answer_in_tokens

_BROKEN = "\N{REPLACEMENT CHARACTER}"


class TextStreamer:
    def __init__(self, closer: Marker, family: Family) -> None:
        self._closer, self._family = closer, family
        self._markers = (family.opener, closer.text, family.before_answer, family.after_answer)
        self._seen = 0  # tokens that `delta` has been given
        self._spelled = 0  # those of them that have been turned into text
        self._thought_length: int | None = None  # in tokens, once the thought is over
        self._unsent_thought = self._overhang = self._sent_answer = ""
        self._sent_thought_characters = 0
        self._is_cut = False

    def end_thought(self, length: int, text: str, overhang: str, *, is_cut: bool) -> None:
        self._thought_length, self._overhang, self._is_cut = length, overhang, is_cut
        text = text.rstrip(_BROKEN) if is_cut else text  # The thought may go on and complete it.
        self._unsent_thought = text[self._sent_thought_characters :]

    def delta(self, tokens: list[int]) -> Delta | None:
        """What is new in all the tokens so far, less the one that ended the turn."""
        if len(tokens) <= self._seen:
            return None
        if self._thought_length is None:
            self._follow_thought(tokens)
        self._seen = len(tokens)
        thought, answer = self._unsent_thought, ""
        if self._thought_length is None:
            thought = _before_markers(thought, (self._closer.text,))
        else:
            answer = self._new_answer(tokens[self._thought_length :])
        self._unsent_thought = self._unsent_thought[len(thought) :]
        self._sent_thought_characters += len(thought)
        return Delta(thought, answer, self._is_cut) if thought or answer else None

    def _follow_thought(self, tokens: list[int]) -> None:
        closer = self._closer
        if self._family is not PROMPTED and (length := closer.ends(tokens, self._seen)):
            self.end_thought(length, *closer.around(tokens[:length]), is_cut=False)
            return
        # With the token before, since some tokenizers drop the space that starts a text.
        before = tokens[max(0, self._spelled - 1) : self._spelled]
        text = closer.text_of(before + tokens[self._spelled :])
        if not text.endswith(_BROKEN):
            self._unsent_thought += text[len(closer.text_of(before)) :]
            self._spelled = len(tokens)

    def _new_answer(self, tokens: list[int]) -> str:
        answer = answer_in_tokens(self._closer, self._family, tokens, self._overhang)
        text = _before_markers(answer.text.rstrip(_BROKEN), self._markers).rstrip()
        if answer.flags or not text.startswith(self._sent_answer):
            return ""
        new, self._sent_answer = text[len(self._sent_answer) :], text
        return new


def _before_markers(text: str, markers: tuple[str, ...]) -> str:
    """The text without its last characters, if they could be the start of a marker."""
    for start in range(max(0, len(text) - max(map(len, markers))), len(text)):
        if any(marker.strip().startswith(text[start:]) for marker in markers):
            return text[:start]
    return text
