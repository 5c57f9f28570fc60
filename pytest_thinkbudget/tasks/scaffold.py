"""Copies the ready-made suites into a user's project."""

from pathlib import Path

from pytest_thinkbudget.errors import ThinkBudgetError

_PATTERNS = ("suites/test_*.py", "fixtures/*.tasks.*")


def write_starter_project(folder: Path) -> list[Path]:
    """Writes suites/ and fixtures/, and returns the files written. One that exists is kept."""
    origin = _origin()
    written = []
    for source in (file for pattern in _PATTERNS for file in sorted(origin.glob(pattern))):
        target = folder / source.relative_to(origin)
        if target.exists() or target.is_symlink():
            continue
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
        except OSError as error:
            raise ThinkBudgetError(
                f"Cannot write {target}: {error.strerror}. Clear the way, or use another folder."
            ) from None
        written.append(target)
    return written


def _origin() -> Path:
    """A wheel carries the files inside the package. An editable install has them beside it."""
    package = Path(__file__).resolve().parents[1]
    packed = package / "starter_project"
    return packed if packed.is_dir() else package.parent
