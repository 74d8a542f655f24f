"""How often `overrides=True` retires the right fact: python -m benchmarks.overrides [--mistakes]"""

import os
import sys
import tempfile
import timeit
from collections import Counter, defaultdict
from functools import partial
from hashlib import sha256
from pathlib import Path

import yaml

from flow_memory import Memory
from flow_memory.facts.judging.duplicates import duplicate_groups
from flow_memory.facts.judging.overrides import choose_replaced
from flow_memory.search.embeddings import DEFAULT_MODEL
from flow_memory.settings import Settings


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


def time_rules(size):
    pool = [fact for _, earlier, _, _ in cases() for fact in earlier]
    facts, settings = {str(n): f"{pool[n % len(pool)]} near site{n}" for n in range(size)}, Settings()
    judge = partial(choose_replaced, settings, "Moved to Lisbon", facts, None)
    first, later = (min(timeit.repeat(each, number=1)) for each in (judge, partial(judge, parsed={})))
    duplicates = min(timeit.repeat(lambda: duplicate_groups(settings, facts, ask_model=False), number=1))
    print(
        f"{size:,} facts, best of 5: a first override {first * 1e3:,.0f} ms, a later one {later * 1e3:,.1f} ms, "
        f"duplicates {duplicates * 1e3:,.1f} ms"
    )


def main():
    os.environ.pop("FLOW_MEMORY_JUDGE_MODEL", None)
    for size in (100, 10_000):
        time_rules(size)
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
