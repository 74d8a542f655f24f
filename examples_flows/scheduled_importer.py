"""Imports each CSV file in a folder once, however often it runs and even if runs overlap.

    python scheduled_importer.py FOLDER           one run
    python scheduled_importer.py FOLDER --serve   a run every minute

A file that fails is tried again by the next run. So is one whose run was killed, once its lease ends.
"""

import csv
import sys
from pathlib import Path

from prefect import task
from prefect.logging import get_run_logger

from flow_memory.nodes import current, memory_flow


@task
def load(file: Path) -> None:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        get_run_logger().info("%s has %d rows", file.name, sum(1 for _ in csv.DictReader(lines)))


@memory_flow
def import_files(folder: Path, lease: float = 600) -> dict[str, list[str]]:
    report: dict[str, list[str]] = {"imported": [], "skipped": [], "failed": []}
    loads = {}
    for file in sorted(folder.glob("*.csv")):
        with current("flow").once("imported", file.name, lease=lease) as mine:
            if mine:
                loads[file.name] = load.submit(file)  # the file is recorded when this has succeeded
            else:
                report["skipped"].append(file.name)
    for name, future in loads.items():
        future.wait()
        report["imported" if future.state.is_completed() else "failed"].append(name)
    return report


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    if "--serve" in sys.argv:
        import_files.serve("every-minute", interval=60, parameters={"folder": sys.argv[1]})
    else:
        print(import_files(Path(sys.argv[1])))
