"""The `minigrad` command. Results go to stdout; progress, warnings and errors go to stderr."""

import argparse
import json
import sys
import warnings
from collections.abc import Sequence

from experiments import evaluate_command, report_command, sweep_command, train_command

_COMMANDS = {
    "train": (train_command, "train a model, save it, and measure its robustness"),
    "evaluate": (evaluate_command, "measure a model's robustness with an ensemble of attacks"),
    "sweep": (sweep_command, "run a grid of data sets, optimizers, settings and seeds"),
    "report": (report_command, "turn a sweep's results into a CSV file and a page"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="minigrad", description="Adversarial robustness from scratch.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_options(command)
        command.add_argument("--json", action="store_true", help="print the results as one JSON object")
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            record, text = _COMMANDS[options.command][0].run(options)
    except (ValueError, OSError, RuntimeError, FloatingPointError) as error:
        print(f"minigrad {options.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", getattr(_COMMANDS[options.command][0], "AFTER_INTERRUPT", ""), file=sys.stderr)
        return 130
    print(json.dumps(record) if options.json else text)
    return 0
