"""A script that runs on either source tree, and is the only code in this folder that imports internal modules.

When one of them moves, import it from its new place and fall back on the release's.
"""

import io
import json
import sys
from contextlib import redirect_stdout
from dataclasses import fields
from typing import get_type_hints

import msgspec
from typer.main import get_command

from batchscope.cli import main as cli
from batchscope.runtime.settings import Settings


def _app():
    return cli.app if hasattr(cli, "app") else cli.application()


def outputs(command_lines):
    """Running them in one process saves a second for each."""
    command, results = get_command(_app()), []
    for line in command_lines:
        with redirect_stdout(io.StringIO()) as out:
            try:
                error = command.main(line, standalone_mode=False)
            except Exception as raised:
                error = repr(raised)
        results.append({"out": out.getvalue(), "error": error})
    return results


def commands(command=None, name="batchscope"):
    command = command or get_command(_app())
    found = {
        name: {
            "arguments": [_parameter(each) for each in command.params if each.param_type_name == "argument"],
            "flags": {
                flag: _parameter(each) | {"negates": flag in each.secondary_opts}
                for each in command.params
                if each.param_type_name == "option"
                for flag in (*each.opts, *each.secondary_opts)
            },
        }
    }
    for word, child in getattr(command, "commands", {}).items():
        found |= commands(child, f"{name} {word}")
    return found


def _parameter(parameter):
    kind = parameter.type
    limits = {"enum": "choices", "minimum": "min", "maximum": "max"}
    schema = {word: value for word, name in limits.items() if (value := getattr(kind, name, None)) is not None}
    return {
        "default": parameter.default,
        "required": parameter.required,
        "repeats": parameter.multiple or parameter.nargs == -1,
        "schema": {"type": kind.name.removesuffix(" range"), **schema},
    }


def settings():
    defaults, types = Settings(), get_type_hints(Settings, include_extras=True)
    return {
        field.name: {
            "default": getattr(defaults, field.name),
            "schema": msgspec.json.schema(types[field.name], schema_hook=lambda _: {"type": "string"}),
        }
        for field in fields(Settings)
    }


if __name__ == "__main__":
    function, *arguments = json.load(sys.stdin)
    sys.stdout.buffer.write(msgspec.json.encode(globals()[function](*arguments), enc_hook=str))
