"""Copies what is left of a run's memory into a Prefect artifact."""

import json

from prefect.artifacts import acreate_markdown_artifact
from prefect.utilities.asyncutils import run_coro_as_sync

from flow_memory.store.retries.run_memory import RunMemory

from .masking import MASK, is_secret, masked

# Bytes: of the whole artifact, the least that a key is given, and of the heading and notice.
CAP, _LEAST_SHARE, _FRAME = 100_000, 1000, 400


def publish_snapshot(memory: RunMemory) -> None:
    """Publish nothing if the scope is empty."""
    if keys := memory.keys():
        markdown = _markdown(memory, keys)
        run_coro_as_sync(acreate_markdown_artifact(markdown, description="Run memory at the end of the run"))


def _markdown(memory: RunMemory, keys: list[str]) -> str:
    """One JSON object, a key a line. Each line starts with a quote, so no value can close the fence."""
    lines: list[str] = []
    room, shortened, left_out = CAP - _FRAME, 0, 0
    for position, key in enumerate(keys):
        label = f"  {json.dumps(key, ensure_ascii=False)}: "
        room -= len(label.encode()) + len(" … (cut),\n".encode())
        if room < _LEAST_SHARE:
            left_out = len(keys) - position
            break
        # A large value leaves room for the keys after it.
        reserve = min((len(keys) - position - 1) * 2 * _LEAST_SHARE, room - _LEAST_SHARE)
        if found := memory.excerpt(key, room - reserve):
            shown = (MASK if is_secret(key) else masked(found[0])).encode()
            whole = is_secret(key) or (found[1] and len(shown) <= room - reserve)  # a mask can be the longer
            text = shown[: room - reserve].decode(errors="ignore")
            lines.append(label + text + ("" if whole else " … (cut)"))
            room -= len(text.encode())
            shortened += not whole
    notice = ""
    if shortened or left_out:
        notice = (
            f"**Cut to fit {CAP // 1000} kB.** Of {len(keys):,} keys, {shortened:,} are shortened "
            f"and {left_out:,} are left out.\n\n"
        )
    return "# Run memory\n\n" + notice + "```json\n{\n" + ",\n".join(lines) + "\n}\n```\n"
