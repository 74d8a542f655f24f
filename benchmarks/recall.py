"""Recall@10 of `get_memory`, and its speed at 10,000 facts: python -m benchmarks.recall DATA.jsonl

A line of the data is a conversation: `facts` (`content`, `turns`) and `questions` (`query`, `turns`).
"""

import argparse
import itertools
import json
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import in_turns, redis_url, report
from flow_memory import Memory
from flow_memory.search.embeddings import DEFAULT_MODEL, load_embedder
from flow_memory.settings import Settings


def open_memory(url, model):
    os.environ["FLOW_MEMORY_EMBEDDINGS"] = model
    return Memory(url)


def recalls(facts, conversation):
    """Yield, for each question, the share of its evidence turns that the ten best facts cover."""
    turns = {}
    for fact in conversation["facts"]:
        turns.setdefault(facts.add_memory(fact["content"]).item_id, set()).update(fact["turns"])
    for question in conversation["questions"]:
        found = {turn for item in facts.get_memory(query=question["query"], limit=10) for turn in turns[item.item_id]}
        yield len(found & set(question["turns"])) / len(set(question["turns"]))


def measure_recall(backend, url, model, conversations):
    for label, choice in (("keywords", "off"), ("keywords and meaning", model)):
        memory = open_memory(url, choice)
        shares = [list(recalls(memory.facts(f"{label} {number}"), each)) for number, each in enumerate(conversations)]
        overall = 100 * statistics.mean(itertools.chain(*shares))
        apart = " ".join(f"{100 * statistics.mean(each):.1f}" for each in shares)
        print(f"{f'{backend}: recall@10, {label}':<44} {overall:.1f}   by conversation {apart}", flush=True)


def spliced_facts(conversations):
    """Yield endless distinct facts, each the first half of one real fact and the second half of another."""
    sentences = [fact["content"].split() for each in conversations for fact in each["facts"]]
    chance, seen = random.Random(0), set()
    while True:
        start, end = chance.sample(sentences, 2)
        fact = " ".join(start[: len(start) // 2] + end[len(end) // 2 :])
        if fact.casefold() not in seen:
            seen.add(fact.casefold())
            yield fact


def compare(case, ours, peer, target):
    report(case, *in_turns(ours, peer, rounds=20, calls=20), target=target)


def measure_speed(backend, url, model, conversations):
    memory, embedder = open_memory(url, model), load_embedder(Settings(embeddings=model))
    contents = spliced_facts(conversations)

    def holding(size, user_id):
        facts = memory.facts(user_id, "agent")
        facts.import_text("\n".join(f"- {fact}" for fact in itertools.islice(contents, size)), format="markdown")
        assert len(facts.get_memory()) == size
        return facts

    large = holding(10_000, "large")
    start = time.perf_counter()
    large.get_memory(query="first", limit=10)
    print(f"{f'{backend}: first search, embeds 10,000 facts':<44} {time.perf_counter() - start:.1f} s", flush=True)

    queries = [question["query"] for each in conversations for question in each["questions"]]
    random.Random(0).shuffle(queries)
    searched, embedded = itertools.cycle(queries), itertools.cycle(queries)
    compare(
        f"{backend}: search of 10,000 / embedding",
        lambda: large.get_memory(query=next(searched), limit=10),
        lambda: embedder.embed([next(embedded)]),
        target=10,
    )

    # Each small user takes 20 writes, and so stays near 100 facts.
    small = (facts for facts in [holding(100, f"small {number}") for number in range(21)] for _ in range(20))
    compare(
        f"{backend}: write at 10,000 / at 100",
        lambda: large.add_memory(next(contents)),
        lambda: next(small).add_memory(next(contents)),
        target=3,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--recall-only", action="store_true", help="leave out the speed, which takes minutes")
    options = parser.parse_args()
    conversations = [json.loads(line) for line in options.data.read_bytes().splitlines()]
    with tempfile.TemporaryDirectory() as folder, redis_url() as redis:
        for measure in (measure_recall,) if options.recall_only else (measure_recall, measure_speed):
            for backend, url in (("SQLite", f"sqlite:///{folder}/memory.db"), ("Redis", redis)):
                measure(backend, url, options.model, conversations)


if __name__ == "__main__":
    main()
