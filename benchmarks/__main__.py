"""Runs the named benchmarks, or all. Each is a module `bench_NAME.py` whose `figures(scratch)` yields Figures."""

import importlib
import sys
import tempfile
from pathlib import Path


def main(names: list[str]) -> int:
    known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    if set(names) - set(known):
        print(f"usage: ./dev bench [{' | '.join(known)}]...", file=sys.stderr)
        return 2
    missed = False
    for name in names or known:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="batchscope-bench-") as scratch:
            for figure in importlib.import_module(f"benchmarks.bench_{name}").figures(Path(scratch)):
                print(figure, flush=True)
                missed |= figure.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
