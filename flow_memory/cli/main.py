"""The command's entry point. Each command imports what is slow to load only when it runs."""

import os
import re
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from flow_memory.cli import facts, manager, operations, output, store
from flow_memory.errors import FlowMemoryError


def _version() -> str:
    from importlib.metadata import version

    return version("prefect-flow-memory")


app = App(
    name="flow-memory",
    help="Memory for Prefect flows and the AI agents inside them.",
    version=_version,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
for command in (store.get, store.put, store.remove, store.keys, store.scopes, store.threads):
    app.command(command)
app.command(facts.app)
for service in (facts.mcp, manager.ui, manager.link, operations.backup, operations.restore, operations.doctor):
    app.command(service)


def main(arguments: Sequence[str] | None = None) -> int:
    """An error is one line on standard error. The exit status is then 2 for wrong usage, and 1 otherwise."""
    try:
        app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        output.complain(_usage_problem(error))
        return 2
    except BrokenPipeError:  # as with `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except FlowMemoryError as error:
        output.complain(str(error))
        return 1
    except OSError as error:
        output.complain(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
        return 1
    except UnicodeEncodeError:
        output.complain("The output has characters that this terminal's encoding lacks. Set PYTHONUTF8=1.")
        return 1
    return 0


def _usage_problem(error: CycloptsError) -> str:
    """Cyclopts quotes the arguments that it cannot place, and one may be a URL with a password."""
    said = re.sub(r"://\S*@", "://…@", " ".join(str(error).split()))
    return f"{said.rstrip('.')}. See --help."
