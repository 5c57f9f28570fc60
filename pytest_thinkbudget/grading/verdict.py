"""What grading found out about one answer."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Verdict:
    visible_pass: bool | None  # None where the task shows no check
    hidden_pass: bool  # every test passed, the visible one included
    timed_out: bool = False
    failure: str | None = None  # the failing assert or the reason, in a few lines
    unreadable: bool = False  # it has text, but no answer of the kind asked for can be read from it
    extracted: str | None = None  # the number, letter or text read from the answer, normalized
    # Code only: a digest of the result on each generated input, None where the call raised.
    behaviour: tuple[str | None, ...] | None = None
