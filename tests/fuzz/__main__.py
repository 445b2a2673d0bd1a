"""Feeds damaged input to our parsers. Any exception but our own refusals is a finding."""

import argparse
import itertools
import logging
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from random import Random

from tests.fuzz.targets import CAPTURES, TARGETS

CASE_SECONDS = 5
MEMORY_BYTES = 4 * 2**30


class TooSlow(BaseException):
    """Not an Exception, which the code under test might take for a refusal."""


def _interrupt(*_):
    raise TooSlow


def fuzz(name, cases, seconds):
    """Prints each finding once for the place that raised it, and returns how many there were."""
    places, tried = set(), 0
    with tempfile.TemporaryDirectory() as scratch:
        attempt = TARGETS[name](Path(scratch))
        deadline = time.process_time() + seconds
        for case in itertools.takewhile(lambda _: time.process_time() < deadline, cases):
            tried += 1
            signal.setitimer(signal.ITIMER_PROF, CASE_SECONDS)
            try:
                attempt(Random(case))
            except (Exception, TooSlow) as error:
                frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "/lib/" not in frame.filename]
                place = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[:-5:-1])
                if place not in places:
                    places.add(place)
                    print(f"{name} --first {case}: {error!r:.200} at {place}", flush=True)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{name}: {tried:,} cases, {len(places)} findings", flush=True)
    return len(places)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"by default all of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=15, help="CPU seconds for each target")
    parser.add_argument("--first", type=int, default=0, help="the first case, whose number is its seed")
    given = parser.parse_args()
    if unknown := set(given.targets) - TARGETS.keys():
        parser.error(f"there is no target {', '.join(unknown)}")
    if not CAPTURES.is_dir():
        parser.error(f"it starts from the captures in {CAPTURES}, which is missing")
    logging.disable()
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGPROF, _interrupt)
    return sum(fuzz(name, itertools.count(given.first), given.seconds) for name in given.targets or TARGETS) > 0


if __name__ == "__main__":
    sys.exit(main())
