"""The release and the current code behind one interface, so that a test can do the same with both."""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.processes import COMMAND, Service, batchscope
from tests.support.release import REPOSITORY, release, release_folder, release_program


class Program:
    def __init__(self, folder, command, run):
        self.folder, self.command, self.run = folder, command, run

    def python(self, *arguments, stdin=None):
        """The JSON that a Python program prints when it imports this version of batchscope."""
        done = subprocess.run(
            [sys.executable, "-P", *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": str(self.folder)},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=480,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def inside(self, function, *arguments):
        return self.python(Path(__file__).with_name("inside.py"), stdin=json.dumps([function, *arguments]))

    def answers(self, questions, store):
        """By command line, the JSON lines that it prints. `store` is the flags that name one."""
        results = self.inside("outputs", [[*question.split(), *map(str, store)] for question in questions])
        results = dict(zip(questions, results, strict=True))
        failed = {question: result["error"] for question, result in results.items() if result["error"]}
        assert not failed, failed
        return {
            question: [json.loads(result["out"])]
            if question.endswith("--format json")
            else [json.loads(line) for line in result["out"].splitlines()]
            for question, result in results.items()
        }

    @contextmanager
    def service(self, *arguments, env=None):
        with tempfile.TemporaryDirectory() as folder:
            service = Service(arguments, env or {}, Path(folder) / "log", self.command)
            try:
                yield service
            finally:
                service.kill()
                print(service.log)

    @contextmanager
    def serving(self, *arguments):
        with self.service("serve", "--port", 0, *arguments) as service:
            service.wait_for("Serving on")
            url = re.search(r"Serving on (\S+)/", service.log)[1]
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client


def released():
    return Program(release_folder(), release_program(), release)


def current():
    return Program(REPOSITORY, COMMAND, batchscope)
