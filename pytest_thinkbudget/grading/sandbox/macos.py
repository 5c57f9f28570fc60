"""macOS: the fork server runs under sandbox-exec, and its children inherit the profile."""

import sys
from pathlib import Path

from pytest_thinkbudget.grading.sandbox.paths import INSIDE, Readable

_RULES = """
(version 1)
(deny default)
(allow process-fork sysctl-read file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow file-read* (literal "/"))
(allow file-read* file-write-data (literal "/dev/null"))
"""


def command_prefix(readable: Readable, scratch: Path) -> list[str]:
    """Paths go in as parameters, so that no file name can change the profile."""
    python = Path(sys.executable).resolve()
    # A framework build's `python` starts a second program, under Resources.
    programs = [python, Path(sys.base_prefix, "Resources"), Path(sys.base_prefix, "Python")]
    grants = [
        *(("file-read* file-map-executable", "subpath", path) for path in readable.whole),
        *(("file-read*", "literal", path) for path in readable.names_only),
        *(("file-read* file-map-executable process-exec", "subpath", path) for path in programs),
        ("file-read*", "subpath", INSIDE),
        ("file-read*", "literal", Path(sys.prefix, "pyvenv.cfg")),
        ("file-read* file-write*", "subpath", scratch),
    ]
    profile = _RULES
    parameters = []
    for number, (operations, scope, path) in enumerate(grants):
        profile += f'(allow {operations} ({scope} (param "PATH{number}")))\n'
        parameters += ["-D", f"PATH{number}={path.resolve()}"]
    return ["/usr/bin/sandbox-exec", *parameters, "-p", profile]
