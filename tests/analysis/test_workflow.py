"""The GitHub Actions example, as far as it can run without GitHub."""

import os
import subprocess
import sys
from pathlib import Path

import yaml

from pytest_thinkbudget.cli import main


def test_the_example_measures_and_shows_its_summary(tmp_path):
    workflow = Path(__file__).parents[2] / "docs/examples/thinkbudget.yml"
    steps = yaml.safe_load(workflow.read_text())["jobs"]["thinkbudget"]["steps"]
    commands = {step["name"]: step["run"] for step in steps if "run" in step}
    main(["init", str(tmp_path)])
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", f"{commands['Measure']}\n{commands['Show the summary']}"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "GITHUB_STEP_SUMMARY": "shown.md"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "### Recommendation (SIMULATED)" in (tmp_path / "shown.md").read_text()
