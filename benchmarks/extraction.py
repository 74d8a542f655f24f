"""Measures how well a real model imports facts from text: python -m benchmarks.extraction NAME@ADDRESS"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path

import yaml

from flow_memory import FlowMemoryError, Memory


def matches(text, patterns):
    return any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


def main(model):
    os.environ.setdefault("FLOW_MEMORY_MODEL_TIMEOUT", "600")
    wanted = found = stored = unmatched = dropped = 0
    for number, case in enumerate(yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))):
        with tempfile.TemporaryDirectory() as folder:
            facts, start = Memory(f"sqlite:///{folder}/memory.db").facts("ada"), time.perf_counter()
            wanted += len(case["facts"])
            try:
                report = facts.import_text(case["text"], model=model)
            except FlowMemoryError as error:
                print(f"Text {number + 1}: {error}")
                continue
            texts = [item.content for item in facts.get_memory()]
        print(f"Text {number + 1}, {time.perf_counter() - start:.0f} s", flush=True)
        sound = [text for text in texts if not matches(text, case.get("wrong", []))]
        found += sum(any(matches(text, [pattern]) for text in sound) for pattern in case["facts"])
        for text in texts:
            is_right = text in sound and matches(text, case["facts"] + case.get("also", []))
            stored, unmatched = stored + 1, unmatched + (not is_right)
            print(f"  {'right   ' if is_right else 'INVENTED'} {text}")
        dropped += len(report.passed_over)
        print(*(f"  dropped  {note}\n" for note in report.passed_over), sep="", end="")
    print(f"Found {found} of {wanted}. Invented {unmatched} of the {stored} stored. Dropped {dropped} as unsupported.")


if __name__ == "__main__":
    main(sys.argv[1])
