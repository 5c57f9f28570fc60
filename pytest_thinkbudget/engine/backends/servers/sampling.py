"""The sampling settings that all servers spell alike. Their defaults differ, so all are sent."""

import zlib

from pytest_thinkbudget.engine.settings import Settings


def sampling_fields(settings: Settings, seed: int | None, position: int) -> dict[str, float]:
    """Greedy without a seed. A top_k of 0 keeps every token."""
    neutral = {"min_p": 0.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
    sampling = settings.sampling()
    if seed is None:
        return {"temperature": 0.0, "top_p": 1.0, "top_k": 1, "seed": 0, **neutral}
    return {
        **sampling._asdict(),
        # Else each request of a job would draw the same random numbers. 31 bits suit every server.
        "seed": zlib.crc32(f"{seed} {position}".encode()) >> 1,
        **neutral,
    }
