"""What passes between the engine's process and its parent, as one line of JSON each."""

import msgspec

from pytest_thinkbudget.budgets import Budget
from pytest_thinkbudget.energy.figures import EnergyReport
from pytest_thinkbudget.engine.jobs import Delivery, Job, TokenCount
from pytest_thinkbudget.engine.settings import ModelInfo


class _Tagged(msgspec.Struct, tag=True):
    pass


class Submit(_Tagged):
    jobs: list[tuple[int, Job]]


class Cancel(_Tagged):
    job_ids: list[int]


class Deadline(_Tagged):
    """Begin only as many replies of this length as can be finished in time."""

    seconds_left: float
    reply_tokens: int


class ForgetPrefixes(_Tagged):
    pass


class Check(_Tagged):
    """Answered with an error if the model cannot serve one of these."""

    budgets: list[Budget]


class Hold(_Tagged):
    """Answered once the model rests, as it does until released.

    With `measure`, the energy meanwhile is the holder's.
    """

    measure: bool


class Release(_Tagged):
    """Answered with the hold's Cost."""

    hold_id: int


class CheckIdle(_Tagged):
    force: bool


class GetSpent(_Tagged):
    pass


Query = Check | Hold | Release | CheckIdle | GetSpent


class Call(_Tagged):
    call_id: int
    query: Query


class Opened(msgspec.Struct):
    """The answer to call 0, which is never sent: starting the process asks it."""

    info: ModelInfo
    meter: str
    covers_cpu: bool


class Spent(msgspec.Struct):
    tokens: TokenCount
    energy: EnergyReport
    reply_seconds: float  # of the wall clock, while replies were being decoded


class Response(_Tagged):
    call_id: int
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: str | None = None


class Update(_Tagged):
    """Sent at least once a second, so that silence means a stall."""

    deliveries: list[Delivery]
    tokens: TokenCount
    kept_thoughts: int | None
    notes: list[str]


class Failed(_Tagged):
    error: str


Command = Submit | Cancel | Deadline | ForgetPrefixes | Call
Event = Response | Update | Failed
