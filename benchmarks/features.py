"""Each feature on the stub, on a small and a large input, as whole commands.

python benchmarks/features.py
"""

import csv
import json
import sys
import tempfile
from pathlib import Path

import openpyxl
import yaml
from arro3.core import Array, DataType, Table
from arro3.io import write_parquet
from overheads import PYTEST, REPORT, measure

FORMS = ("csv", "xlsx", "parquet", "jsonl", "yaml")
SCHEMA = {"type": "object", "properties": {"sum": {"type": "integer"}}}
TURNS = [{"role": role, "content": "Some words. " * 100} for role in ("user", "assistant") * 4]
VARIANTS = {
    "plain, no probes": lambda n: {},
    "probes": lambda n: {},
    "conversations of 10,000 characters": lambda n: {"system": "Be brief.", "messages": TURNS},
    "3 tags each": lambda n: {"tags": [f"a{n % 7}", f"b{n % 300}", f"c{n}"]},
    "schemas": lambda n: {"answer": {"sum": n + 1}, "schema": SCHEMA},
}


def tasks(count, more=lambda n: {}):
    return [{"prompt": f"What is {n} + 1?", "answer": str(n + 1)} | more(n) for n in range(count)]


def write(path, rows):
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    match path.suffix:
        case ".csv":
            with path.open("w") as file:
                csv.writer(file).writerows(table)
        case ".xlsx":
            sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
            for row in table:
                sheet.append(row)
            book.save(path)
        case ".parquet":
            columns = {
                name: Array(cells, DataType.string()) for name, *cells in zip(*table, strict=True)
            }
            write_parquet(Table.from_pydict(columns), path)
        case ".jsonl":
            path.write_text("\n".join(map(json.dumps, rows)))
        case ".yaml":
            path.write_text(yaml.dump(rows, Dumper=yaml.CSafeDumper))
    return path


def show(name, folder, commands):
    print(f"{name:40}", *(f"{measure(c, folder)[0]:6.1f} s" for c in commands), flush=True)


def main(folder):
    (folder / "pytest.ini").write_text("[pytest]\n")
    print("A run of 100 tasks, from a file of 100 and of 100,000")
    for form in FORMS:
        files = [write(folder / f"f{n}.tasks.{form}", tasks(n)) for n in (100, 100_000)]
        show(form, folder, [[*PYTEST, file, "--think-limit=100"] for file in files])
    print("A run of 100 tasks and of 2,500, at budgets 0 and 1,024")
    for name, more in VARIANTS.items():
        files = [write(folder / f"v{n}.tasks.jsonl", tasks(n, more)) for n in (100, 2500)]
        probes = f"--think-probes={'no probes' not in name}".lower()
        outs = [f"--think-out={name.split()[0]}-{n}" for n in (100, 2500)]
        show(name, folder, [[*PYTEST, *each, probes] for each in zip(files, outs, strict=True)])
    runs = ("probes-100", "probes-2500")
    show("report", folder, [[*REPORT, run] for run in runs])
    show("report, as the page", folder, [[*REPORT, run, "--format=html"] for run in runs])
    compare = [REPORT[0], "compare", "--chart=chart.svg"]
    show("compare, ten runs, with a chart", folder, [[*compare, *[run] * 10] for run in runs])
    first = "import pytest_thinkbudget as p; p.Thinker.from_run({!r}).ask('Why?')".format
    show("from_run, to the first answer", folder, [[sys.executable, "-c", first(r)] for r in runs])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
