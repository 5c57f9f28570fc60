"""What passes between the engine's process and its parent, as one line of JSON each."""

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import EnergyReport
from pytest_thinkbudget.engine.jobs import Delivery, Job
from pytest_thinkbudget.engine.settings import ModelInfo


class _Tagged(msgspec.Struct, tag=True):
    pass


class Submit(_Tagged):
    jobs: list[tuple[int, Job]]
    urgent: bool


class Cancel(_Tagged):
    job_ids: list[int]


class Check(_Tagged):
    """Answered with an error if the model cannot serve one of these."""

    budgets: list[Budget]


class Hold(_Tagged):
    """Stop decoding until released. With `measure`, the energy meanwhile is the holder's."""

    measure: bool


class Release(_Tagged):
    """Answered with the hold's Cost."""

    hold_id: int


class CheckIdle(_Tagged):
    force: bool


class GetSpent(_Tagged):
    pass


Question = Check | Hold | Release | CheckIdle | GetSpent


class Call(_Tagged):
    call_id: int
    question: Question


class Opened(msgspec.Struct):
    """The answer to call 0, which is never sent: starting the process asks it."""

    info: ModelInfo
    meter: str
    covers_cpu: bool


class Spent(msgspec.Struct):
    generated_tokens: int
    energy: EnergyReport


class Answer(_Tagged):
    call_id: int
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: str | None = None


class Update(_Tagged):
    """Sent at least once a second, so that silence means a stall."""

    deliveries: list[Delivery]
    generated_tokens: int
    notes: list[str]


class Failed(_Tagged):
    error: str


Command = Submit | Cancel | Call
Event = Answer | Update | Failed
