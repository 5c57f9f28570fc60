"""Gets a benchmark's file: from --think-data, from the cache, or from its pinned address."""

import hashlib
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pytest_thinkbudget.errors import SuiteUnavailableError, ThinkBudgetError

CONNECT_SECONDS = 4
STALL_SECONDS = 30
MAX_DOWNLOAD_BYTES = 50_000_000

_PROCESS_ID = uuid.uuid4().hex


@dataclass(frozen=True)
class Source:
    file_name: str
    url: str
    sha256: str


def read_source(source: Source, data_folder: Path | None) -> bytes:
    """A file in the data folder is the user's own, and is taken as it is."""
    if data_folder is None:
        return _read_pinned(source)
    file = data_folder / source.file_name
    try:
        return file.read_bytes()
    except FileNotFoundError:
        raise SuiteUnavailableError(
            f"{file} is missing. Save {source.url} under that name, or leave out --think-data "
            "to download it."
        ) from None
    except OSError as error:
        raise ThinkBudgetError(
            f"Cannot read {file}: {error.strerror}. Give --think-data a folder of readable files."
        ) from None


def _read_pinned(source: Source) -> bytes:
    from filelock import FileLock
    from platformdirs import user_cache_path

    folder = user_cache_path("pytest-thinkbudget") / "datasets"
    file = folder / source.file_name
    try:
        if data := _cached(file, source):
            return data
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "download.lock"):
            if data := _cached(file, source):  # another worker got it while this one waited
                return data
            data = _download(source, folder)
            file.write_bytes(data)  # a torn file fails its hash, and so is never used
            return data
    except OSError as error:
        raise _unavailable(source, f"cannot use {folder}: {error.strerror}") from None


def _cached(file: Path, source: Source) -> bytes | None:
    data = file.read_bytes() if file.is_file() else b""
    return data if hashlib.sha256(data).hexdigest() == source.sha256 else None


def _download(source: Source, folder: Path) -> bytes:
    if os.environ.get("THINKBUDGET_OFFLINE"):
        raise _unavailable(source, "THINKBUDGET_OFFLINE is set")
    import httpx

    # A host that is out of reach costs one wait for the whole run, in all of its workers.
    address = urlsplit(source.url)
    run_id = os.environ.get("PYTEST_XDIST_TESTRUNUID", _PROCESS_ID)
    note = folder / f"unreachable-{address.netloc}"
    out_of_reach = _unavailable(source, f"cannot reach {address.hostname}")
    if note.is_file() and note.read_text() == run_id:
        raise out_of_reach

    data = bytearray()
    timeout = httpx.Timeout(STALL_SECONDS, connect=CONNECT_SECONDS)
    try:
        with httpx.stream("GET", source.url, follow_redirects=True, timeout=timeout) as response:
            if not response.is_success:
                raise _unavailable(source, f"{address.hostname} says {response.status_code}")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MAX_DOWNLOAD_BYTES:
                    break
    except httpx.HTTPError:
        note.write_text(run_id)
        raise out_of_reach from None
    if hashlib.sha256(data).hexdigest() != source.sha256:
        raise ThinkBudgetError(
            f"The download from {source.url} does not have its pinned SHA-256, so it was not "
            "kept. A proxy or a sign-in page may have answered instead. Try again, or put "
            f"{source.file_name} in a folder and give --think-data=DIR."
        )
    return bytes(data)


def _unavailable(source: Source, cause: str) -> SuiteUnavailableError:
    return SuiteUnavailableError(
        f"{source.file_name} is not downloaded ({cause}). Run once online, or give "
        "--think-data=DIR with that file in it."
    )
