"""Runs the named benchmarks, or all. Each is a module `bench_NAME.py` whose `figures(scratch)` yields Figures."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from benchmarks import against


def main() -> int:
    known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="./dev bench")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--against", metavar="COMMIT", help="compare with this commit's own, run in turns")
    parser.add_argument("--rounds", type=int, default=3, help="of each side, with --against")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(known)}")
    missed = False
    for name in options.names or known:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="batchscope-bench-") as scratch:
            if options.against:
                figures = against.figures(options.against, name, options.rounds)
            else:
                figures = importlib.import_module(f"benchmarks.bench_{name}").figures(Path(scratch))
            for figure in figures:
                print(figure, flush=True)
                missed |= figure.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
