"""The program that tests JSON against a schema. Its reply is the answer's fault, or its own."""

import json
import signal
import sys

from pytest_thinkbudget.errors import ThinkBudgetError
from pytest_thinkbudget.tasks.json_values import schema_fault


def main() -> None:
    schema_fault('{"type": "null"}', "null")  # Loading the library is no answer's cost.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for line in sys.stdin:
        schema, answer, cpu_seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        try:
            reply = [schema_fault(schema, answer), None]
        except ArithmeticError as error:  # as from `multipleOf` and a huge number
            reply = [str(error), None]
        except ThinkBudgetError as error:
            reply = [None, str(error)]
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
