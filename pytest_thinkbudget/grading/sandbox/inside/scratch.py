"""The one folder that an answer may write to."""

# pathlib would make the server larger, and so every fork slower.
# ruff: noqa: PTH101, PTH104, PTH106, PTH108, PTH112, PTH118

import os

from .wire import DISK_BYTES, MOST_FILES


def is_overfull(folder: str) -> bool:
    files = used_bytes = 0
    unseen = [folder]
    while unseen and files <= MOST_FILES:
        try:
            for entry in list(os.scandir(unseen.pop())):
                files += 1
                used_bytes += entry.stat(follow_symlinks=False).st_size
                if entry.is_dir(follow_symlinks=False):
                    unseen.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue  # the answer is still at work
        except OSError:
            return True  # too deep or unreadable, so it could hold anything
    return files > MOST_FILES or used_bytes > DISK_BYTES


def empty(folder: str) -> None:
    """Unlike shutil.rmtree, this copes with any depth, by moving subfolders up to the top."""
    while found := list(os.scandir(folder)):
        for entry in found:
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
                continue
            os.chmod(entry.path, 0o700)
            for inner in list(os.scandir(entry.path)):
                if inner.is_dir(follow_symlinks=False):
                    os.chmod(inner.path, 0o700)
                os.rename(inner.path, os.path.join(folder, os.urandom(8).hex()))
            os.rmdir(entry.path)


def remove(folder: str) -> None:
    if os.path.isdir(folder):
        empty(folder)
        os.rmdir(folder)
