"""The long form of the fault tests: `./dev faults FIRST LAST` runs those seeds, and `./dev faults cold N` N starts."""

import contextlib
import io
import logging
import sys
import tempfile
import time
import traceback
from pathlib import Path

from deploy.local import Kafka
from tests.faults import cold_starts, harness
from tests.support.processes import Deployment


def seeded_runs(seeds, scratch):
    failed = []
    with harness.started(harness.new_servers()) as servers:
        for seed in seeds:
            folder, began = scratch / str(seed), time.monotonic()
            folder.mkdir()
            # One server a run, in turn, since a restart of OpenSearch takes as long as all the rest.
            restarting = [harness.SERVERS[seed % len(harness.SERVERS)]]
            try:
                with contextlib.redirect_stdout(io.StringIO()) as logs:
                    outcome = harness.run(seed, folder, servers, restarting)
            except Exception:
                failed.append(seed)
                print(f"seed {seed}: FAILED\n{traceback.format_exc()}{logs.getvalue()}", flush=True)
            else:
                exits = "".join(f"\n  ended by itself, {line}" for line in outcome.exits)
                print(f"seed {seed}: exact after {time.monotonic() - began:.0f} s{exits}", flush=True)
    print(f"{len(seeds) - len(failed)} of {len(seeds)} runs were exact.")
    return bool(failed)


def starts(count, scratch):
    with Kafka() as kafka, contextlib.redirect_stdout(io.StringIO()):
        site = Deployment(scratch, "cold", kafka=kafka.bootstrap)
        with contextlib.closing(site):
            refetched = cold_starts.run(site, count)
    print(f"{count} cold starts skipped nothing. {refetched} messages were fetched again.")
    return False


def main(first="1", last="25"):
    logging.getLogger("librdkafka").disabled = True  # it tells of every outage that the harness makes
    with tempfile.TemporaryDirectory() as scratch:
        if first == "cold":
            return starts(int(last), Path(scratch))
        return seeded_runs(range(int(first), int(last) + 1), Path(scratch))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
