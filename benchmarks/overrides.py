"""How often `overrides=True` retires the right fact, and how fast: python -m benchmarks.overrides [DATA.jsonl]

A line of the data is a case: its `person`, the `earlier` facts, the `new` one, and the one that it `replaces` or null.
"""

import argparse
import itertools
import json
import os
import random
import tempfile
import timeit
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

import yaml

from flow_memory import Document, Draft, Memory
from flow_memory.facts.judge import overrides, score
from flow_memory.search.embeddings import DEFAULT_MODEL, load_embedder
from flow_memory.search.index import Index
from flow_memory.settings import Settings

LATE = "overrides.yaml, late"
PENALTY = 0.1
MODES = (
    ("off", score.BY_WORDS, overrides.THRESHOLD_BY_WORDS),
    (DEFAULT_MODEL, score.WITH_MEANING, overrides.THRESHOLD_WITH_MEANING),
)


class Case(NamedTuple):
    part: str
    person: str
    earlier: list[str]
    new: str
    replaces: str | None


def cases(data=None):
    profiles = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    for number, profile in enumerate(profiles):
        part = LATE if profile.get("part") == "later" else "overrides.yaml, early"
        for new, target in profile["cases"].items():
            yield Case(part, f"profile {number}", profile["facts"], new, target)
    for line in map(json.loads, data.read_bytes().splitlines() if data else ()):
        yield Case(data.name, line["person"], line["earlier"], line["new"], line["replaces"])


def features_of(everything, model):
    embedder = load_embedder(Settings(embeddings=model))
    texts = sorted({text for case in everything for text in (case.new, *case.earlier)})
    vectors = dict(zip(texts, embedder.embed(texts), strict=True)) if embedder else {}
    for case in everything:
        index = Index()
        for text in case.earlier if embedder else ():
            index.put(text, text)
            index.set_vector(text, vectors[text])
        yield score.features(case.new, case.earlier, index.similarities(vectors.get(case.new), case.earlier))


def fit(names, examples, without=None):
    """Logistic regression by Newton's method. The late cases are never fitted on."""
    import numpy as np

    chosen = [(case, rows) for case, rows in examples if case.part != LATE and case.person != without]
    figures = np.array([[row.get(name, 0) for name in names] for _, rows in chosen for row in rows])
    labels = np.array([text == case.replaces for case, _ in chosen for text in case.earlier])
    weights = np.zeros(len(names))
    for _ in range(15):
        scores = (1 + np.tanh(figures @ weights / 2)) / 2
        curvature = (figures.T * scores * (1 - scores)) @ figures + PENALTY * np.eye(len(names))
        weights -= np.linalg.solve(curvature, figures.T @ (scores - labels) + PENALTY * weights)
    return dict(zip(names, weights.round(2).tolist(), strict=True))


def retired_offline(case, rows, weights, threshold):
    if not weights.keys() <= rows[0].keys():  # the model cannot read the new fact
        weights, threshold = score.BY_WORDS, overrides.THRESHOLD_BY_WORDS
    position, _ = overrides.decide(case.new, case.earlier, [score.probability(row, weights) for row in rows], threshold)
    return None if position is None else case.earlier[position]


def facts_with(memory, user_id, texts):
    facts = memory.facts(user_id=user_id)
    facts.import_document(Document([Draft(text) for text in texts]))
    return facts


def retired_by_product(memory, user_id, case):
    superseded = facts_with(memory, user_id, case.earlier).remember_user_fact(case.new, overrides=True).superseded
    return superseded and superseded.content


def show(title, everything, retired):
    totals = defaultdict(Counter)
    for case, text in zip(everything, retired, strict=True):
        totals[case.part].update(cases=1, right=text == case.replaces, wrong=text not in (None, case.replaces))
    print(f"  {title}")
    for part, count in totals.items():
        right, wrong = (f"{count[name]:>3} = {count[name] / count['cases']:5.1%}" for name in ("right", "wrong"))
        print(f"    {part:<24} {count['cases']:>4} cases   right {right}   wrongly retired {wrong}", flush=True)


def measure_speed(memory, everything, model):
    """Among 10,000 facts that join the start of one of the cases' sentences to the end of another."""
    from benchmarks.measuring import in_turns, report

    sentences = [text.split() for text in sorted({text for case in everything for text in (case.new, *case.earlier)})]
    generator, texts = random.Random(0), {}
    while len(texts) < 10_500:
        start, end = generator.sample(sentences, 2)
        texts[" ".join(start[: len(start) // 2 + 1] + end[len(end) // 2 :])] = None
    facts = facts_with(memory, f"large {model}", list(texts)[:10_000])
    written, searched = (itertools.cycle(list(texts)[10_000:]) for _ in range(2))
    times = in_turns(
        lambda: facts.remember_user_fact(next(written), overrides=True),
        lambda: facts.get_memory(query=next(searched), limit=10),
        rounds=15,
        calls=20,
    )
    report("  override / search, 10,000 facts", *times, target=2)
    added = (f"Added fact {number}" for number in itertools.count())
    writes = timeit.repeat(lambda: facts.add_memory(next(added)), number=1, repeat=50)
    print(f"  a plain write takes {median(writes) * 1e6:,.0f} µs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--fit", action="store_true", help="print the weights for judge/score.py")
    parser.add_argument("--end-to-end", action="store_true", help="also put every case to remember_user_fact")
    parser.add_argument("--speed", action="store_true", help="only time an override against a search")
    options = parser.parse_args()
    everything = list(cases(options.data))
    os.environ.pop("FLOW_MEMORY_JUDGE_MODEL", None)
    for model, shipped, threshold in MODES:
        print(f"Embeddings: {model}")
        os.environ["FLOW_MEMORY_EMBEDDINGS"] = model
        with tempfile.TemporaryDirectory() as folder:
            memory = Memory(f"sqlite:///{folder}/memory.db")
            if options.speed:
                measure_speed(memory, everything, model)
                continue
            examples = list(zip(everything, features_of(everything, model), strict=True))
            if options.fit:
                print(f"  {json.dumps(fit(shipped, examples))}")
            others = {person: fit(shipped, examples, person) for person in {case.person for case in everything}}
            retired = [retired_offline(case, rows, others[case.person], threshold) for case, rows in examples]
            show("each person by weights fitted on the others", everything, retired)
            offline = [retired_offline(case, rows, shipped, threshold) for case, rows in examples]
            show("by the weights in judge/score.py", everything, offline)
            if options.end_to_end:
                retired = [retired_by_product(memory, f"case {n}", case) for n, case in enumerate(everything)]
                differing = sum(ours != theirs for ours, theirs in zip(retired, offline, strict=True))
                show(f"through remember_user_fact, which differs in {differing} cases", everything, retired)


if __name__ == "__main__":
    main()
