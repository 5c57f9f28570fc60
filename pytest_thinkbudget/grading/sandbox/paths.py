"""What an answer may read: Python, installed packages and the system's libraries."""

import mimetypes
import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

INSIDE = Path(__file__).resolve().parent / "inside"
_OWN_PACKAGE = INSIDE.parents[2]  # once installed, it holds the starter tasks' hidden tests

_SYSTEM = (
    "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache",
    "/usr/share/zoneinfo", "/dev/urandom", "/nix/store",
    "/System/Library", "/System/Volumes/Preboot/Cryptexes", "/private/var/db/timezone",
    "/opt/homebrew/Cellar", "/usr/local/Cellar", "/home/linuxbrew/.linuxbrew/Cellar",
)  # fmt: skip


@dataclass
class Readable:
    whole: list[Path] = field(default_factory=list)
    names_only: list[Path] = field(default_factory=list)  # folders that hold something private


def package_folders() -> list[str]:
    """Where packages are installed. The project and editable installs are not among them."""
    known = site.getsitepackages()
    return [
        entry
        for entry in sys.path
        if entry in known or Path(entry).name in ("site-packages", "dist-packages")
    ]


def readable_paths() -> Readable:
    python = [sysconfig.get_path("stdlib"), f"{sys.base_exec_prefix}/lib"]
    public = (*_SYSTEM, *mimetypes.knownfiles, *python, *package_folders())
    wanted = {Path(path).resolve() for path in public}
    private = {Path(path).resolve() for path in (".", os.path.expanduser("~"))}  # noqa: PTH111
    return leave_out(sorted(wanted), (private - wanted) | {_OWN_PACKAGE})


def leave_out(wanted: Iterable[Path], private: set[Path]) -> Readable:
    """Rules can only grant, so a folder that holds a private one is granted entry by entry."""
    readable = Readable()
    unseen = [path for path in wanted if path.exists()]
    while unseen:
        path = unseen.pop()
        if path in private:
            continue
        if any(secret.is_relative_to(path) for secret in private):
            readable.names_only.append(path)
            unseen += [entry for entry in path.iterdir() if not entry.is_symlink()]
        else:
            readable.whole.append(path)
    return readable
