"""How often `overrides=True` retires the right fact: python -m benchmarks.overrides [--mistakes]"""

import os
import sys
import tempfile
from collections import Counter, defaultdict
from hashlib import sha256
from pathlib import Path

import yaml

from flow_memory import Memory
from flow_memory.facts.recall.embeddings import DEFAULT_MODEL


def cases():
    """The part that each case is in, its earlier facts, its new fact, and the one to retire or None."""
    for profile in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")):
        for new, target in profile["cases"].items():
            half = "held out" if sha256(new.encode()).digest()[0] % 2 else "tuning"
            yield profile.get("part", half), profile["facts"], new, target


def measure(memory, show_mistakes=False):
    totals = defaultdict(Counter)
    for number, (part, earlier, new, target) in enumerate(cases()):
        facts = memory.facts(user_id=f"case-{number}")
        for fact in earlier:
            facts.remember_user_fact(fact)
        result = facts.remember_user_fact(new, overrides=True)
        retired = result.superseded.content if result.superseded else None
        totals[part].update(
            cases=1,
            no_target=target is None,
            right=retired == target,
            wrong=retired not in (None, target),
            missed=retired is None and target is not None,
            offered=target in [item.content for item in result.candidates],
        )
        if show_mistakes and part == "tuning" and retired != target:
            print(f"{new!r} retired {retired!r}, not {target!r}")
    return totals


def main():
    for embeddings in ("off", DEFAULT_MODEL):
        os.environ["FLOW_MEMORY_EMBEDDINGS"] = embeddings
        with tempfile.TemporaryDirectory() as folder:
            totals = measure(Memory(f"sqlite:///{folder}/memory.db"), "--mistakes" in sys.argv)
        print(f"Embeddings: {embeddings}. Targets: at least 85% right, at most 3% wrongly retired.")
        for part, count in sorted(totals.items()):
            print(
                f"  {part:<9} {count['cases']} cases ({count['no_target']} with no target)   "
                f"right {count['right']} = {count['right'] / count['cases']:.1%}   "
                f"wrongly retired {count['wrong']} = {count['wrong'] / count['cases']:.1%}   "
                f"missed {count['missed']}, of which {count['offered']} among the candidates",
                flush=True,
            )


if __name__ == "__main__":
    main()
