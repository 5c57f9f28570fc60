"""Compares the NVIDIA meter with nvidia-smi's power, integrated over the same time.

    python benchmarks/nvidia_check.py [SECONDS]

Keep the card under a steady load meanwhile, such as a run of a model. Exits with 1 if the two
differ by more than 5%.
"""

import re
import subprocess
import sys
import time
from contextlib import closing
from statistics import fmean

from pytest_thinkbudget.energy.ledger_choice import open_ledger

TOLERANCE = 0.05


def smi_watts(cards):
    query = ["--query-gpu=power.draw", "--format=csv,noheader,nounits", f"--id={','.join(cards)}"]
    output = subprocess.run(["nvidia-smi", *query], capture_output=True, text=True, check=True)
    return sum(float(watts) for watts in output.stdout.split())


def main(seconds):
    with closing(open_ledger("nvml", "gpu", simulated=False)) as ledger:
        if ledger.meter is None:
            sys.exit(ledger.describe())
        cards = re.findall(r"GPU (\d+) ", ledger.meter)
        watts, deadline = [], time.monotonic() + seconds
        while time.monotonic() < deadline:
            watts.append(smi_watts(cards))
            time.sleep(0.1)
        report = ledger.report()
    if report.total_joules is None:
        sys.exit(report.note)
    smi_joules = fmean(watts) * report.seconds
    error = report.total_joules / smi_joules - 1
    print(f"{report.meter}: {report.total_joules:.0f} J in {report.seconds:.1f} s")
    print(f"nvidia-smi: {smi_joules:.0f} J from {len(watts)} readings; difference {error:+.1%}")
    sys.exit(abs(error) > TOLERANCE)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 30.0)
