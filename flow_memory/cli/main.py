"""Registers the commands and prints their errors. For a quick start, a command imports slow modules itself."""

import logging
import os
import re
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from flow_memory import __version__
from flow_memory.cli import admin, collections, copy, facts, on_call, output, servers, store, threads, users
from flow_memory.errors import FlowMemoryError

_CREDENTIALS = re.compile(r"(?<=://).+@|(?<=[?&])\w*password=[^&]+", re.DOTALL)

app = App(
    name="flow-memory",
    help="Memory for Prefect flows and the AI agents inside them.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for command in (
    *(store.get, store.put, store.remove, store.info, store.history, store.revert, store.keys, store.scopes),
    *(store.add_to_list, store.remove_from_list, store.add_to_dictionary, store.remove_from_dictionary),
    *(store.expire, copy.copy, on_call.status, on_call.check, on_call.release, on_call.requeue),
    *(threads.threads, users.export_user, users.forget_user, facts.app, collections.app),
    *(servers.mcp, servers.ui, servers.link, admin.backup, admin.restore, admin.doctor),
):
    app.command(command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2 for wrong usage, 1 for any other error, or the command's own."""
    arguments = sys.argv[1:] if arguments is None else arguments
    logging.basicConfig(handlers=[output.LogLines()], format="%(message)s")
    status = 1
    try:
        own_status = app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        said = " ".join(_without_passwords(str(error), arguments).split())
        problem, status = f"{said}{'' if said.endswith(('.', '?')) else '.'} See --help.", 2
    except BrokenPipeError:  # as with `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except FlowMemoryError as error:
        problem = output.explain(error)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    except UnicodeEncodeError:
        problem = "The output has characters that this terminal's encoding lacks. Set PYTHONUTF8=1."
    else:
        return own_status or 0
    for line in _without_passwords(problem, arguments).split("\n"):  # a refused import has one for each bad row
        output.complain(line)
    return status


def _without_passwords(text: str, arguments: Sequence[str]) -> str:
    """Hide the password of any URL among the arguments, since an error may quote an argument that was misplaced."""
    for argument in arguments:
        for secret in _CREDENTIALS.findall(argument):
            for spelling in (secret, repr(secret)[1:-1]):
                text = text.replace(spelling, "…@" if secret.endswith("@") else "…")
    return text
