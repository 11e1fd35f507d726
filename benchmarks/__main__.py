"""`python -m benchmarks [PART]` prints the tables of docs/benchmarks.md."""

import argparse
import compileall
import logging
import os
import warnings
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import machine

PARTS = ("speed", "scale", "growth", "folding", "halving", "comparing", "accuracy")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="default: all of them")
    chosen = parser.parse_args().part
    # Set before any part imports numpy, whose idle threads would count as CPU time.
    os.environ.update(OPENBLAS_NUM_THREADS="1", ORT_DISABLE_TELEMETRY="1")
    logging.disable()
    warnings.simplefilter("ignore")
    # pip compiles the peers when it installs them, but not the source of a clone.
    for package in ("shapeir", "passes"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    print(machine.describe(), flush=True)
    for part in [chosen] if chosen else PARTS:
        with TemporaryDirectory(prefix="shapeir-bench-") as folder:
            for text in import_module(f"benchmarks.{part}").run(Path(folder)):
                print(text, flush=True)


if __name__ == "__main__":
    main()
