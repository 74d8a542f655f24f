"""The command that copies keys to another scope, project or store."""

from dataclasses import replace

from flow_memory.cli import output
from flow_memory.cli.options import PROJECT_SCOPE, AsJson, Scope
from flow_memory.errors import InvalidInput, NotFound


def copy(
    *keys: str,
    to_group: str | None = None,
    to_flow: str | None = None,
    to_deployment: str | None = None,
    to_project_scope: bool = False,
    to_project: str | None = None,
    to_url: str | None = None,
    scope: Scope = PROJECT_SCOPE,
    as_json: AsJson = False,
) -> None:
    """Copy keys to another scope, with their expiry, their history and what once and cursor remember.

    Args:
        keys: The keys to copy. By default all of the scope.
        to_group: Copy to this group's scope.
        to_flow: Copy to the scope of the flow of this name.
        to_deployment: Copy to the scope of this deployment, named as FLOW/DEPLOYMENT.
        to_project_scope: Copy to Project scope.
        to_project: Copy to another project. Without one of the options above, the scope stays the same.
        to_url: Copy to another store. Without one of the options above, the scope stays the same.
    """
    scopes: list[tuple[str, str | None]] = [("group", to_group), ("flow", to_flow), ("deployment", to_deployment)]
    chosen = [each for each in scopes if each[1] is not None] + [("project", None)] * to_project_scope
    if len(chosen) > 1 or not (chosen or to_project or to_url):
        raise InvalidInput(
            "Say where to copy to: one of --to-group, --to-flow, --to-deployment and --to-project-scope, "
            "or another --to-project or --to-url."
        )
    kind, name = chosen[0] if chosen else scope.chosen()
    memory = replace(scope, project=to_project or scope.project, url=to_url or scope.url).memory()
    if not (copied := scope.store().copy_to(memory.scope(kind, name), keys or None)):
        raise NotFound("This scope has no keys to copy. `flow-memory scopes` shows where some are.")
    target = f"{output.scope_label(kind, name)}, in project {memory.project!r}"
    output.report(as_json, {"copied": copied}, f"Copied {output.counted(copied, 'key')} to {target}.")
