"""Programs that check the deployment files, and a way to hold those files to the real command line."""

import os
import subprocess
from pathlib import Path
from unittest import mock

import pytest
import typer

from batchscope.cli.main import application
from batchscope.runtime import settings
from deploy.local import Unavailable, conda, debian

ROOT = Path(__file__).resolve().parents[2]


def promtool():
    return _provided(debian.provide, "prometheus") / "promtool"


def docker_compose():
    return _provided(conda.provide, "docker-compose", ["docker-compose=5"]) / "bin/docker-compose"


def _provided(provide, *what):
    try:
        return provide(*what)
    except Unavailable as error:
        pytest.skip(str(error))


def succeed(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def parse(arguments, environment):
    """The settings that a command would start with. It raises for a wrong command, flag or variable."""
    command = typer.main.get_command(application())
    rest = list(arguments)
    while hasattr(command, "commands") and not (command.invoke_without_command and (rest or ["-"])[0].startswith("-")):
        command = command.commands[rest.pop(0)]
    command.make_context("batchscope", rest)
    with mock.patch.dict(os.environ, environment):
        return settings.load()
