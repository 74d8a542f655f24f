"""Recall@10 and speed of `search_threads`: python -m benchmarks.conversations DATA.jsonl

A line of the data is a user: `threads` (`at`, and `messages` with `turn`, `role` and `content`) and `questions`
(`query`, `turns`).
"""

import argparse
import itertools
import json
import random
import statistics
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

from benchmarks.measuring import in_turns, redis_url, report
from benchmarks.recall import open_memory
from flow_memory.search.embeddings import DEFAULT_MODEL, load_embedder
from flow_memory.settings import Settings
from tests.servers import PostgresServer

MESSAGES = 10_000


def recalls(memory, user_id, user):
    """Yield, for each question, the share of its evidence turns that are among the ten best messages."""
    turns = {}
    for number, each in enumerate(user["threads"]):
        thread = memory.thread(f"{user_id} {number}", max_messages=0, user_id=user_id)
        thread.add([{"role": said["role"], "content": said["content"]} for said in each["messages"]], at=each["at"])
        for said in each["messages"]:
            turns.setdefault((thread.thread_id, said["content"].strip()), said["turn"])
    for question in user["questions"]:
        found = {turns[hit.thread_id, hit.text] for hit in memory.search_threads(question["query"], user_id=user_id)}
        yield len(found & set(question["turns"])) / len(set(question["turns"]))


def measure_recall(url, model, users):
    for label, choice in (("keywords", "off"), ("keywords and meaning", model)):
        memory = open_memory(url, choice)
        shares = [list(recalls(memory, f"{label} {number}", user)) for number, user in enumerate(users)]
        overall = 100 * statistics.mean(itertools.chain(*shares))
        apart = " ".join(f"{100 * statistics.mean(each):.1f}" for each in shares)
        print(f"{f'recall@10, {label}':<44} {overall:.1f}   by user {apart}", flush=True)


@cache
def vector_of(embed, text):
    return embed([text])[0]


def measure_speed(backend, url, model, users, thread_count):
    memory, embedder = open_memory(url, model), load_embedder(Settings(embeddings=model))
    user_id = f"{thread_count} threads"
    said = itertools.cycle(each for user in users for thread in user["threads"] for each in thread["messages"])
    for number in range(thread_count):
        messages = [
            {"role": each["role"], "content": each["content"]}
            for each in itertools.islice(said, MESSAGES // thread_count)
        ]
        memory.thread(f"{user_id} {number}", max_messages=0, user_id=user_id).add(messages, with_messages=False)
    embed = embedder.embed
    with patch.object(embedder, "embed", lambda texts: [vector_of(embed, text) for text in texts]):
        memory.search_threads("first", user_id=user_id)  # not timed, so each text is embedded once for all cases

    queries = [question["query"] for user in users for question in user["questions"]]
    random.Random(0).shuffle(queries)
    searched, embedded = itertools.cycle(queries), itertools.cycle(queries)
    times = in_turns(
        lambda: memory.search_threads(next(searched), user_id=user_id),
        lambda: embedder.embed([next(embedded)]),
        rounds=10,
        calls=20,
    )
    report(f"{backend}, {user_id}: search / embedding", *times, target=3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--only", choices=("recall", "speed"))
    options = parser.parse_args()
    users = [json.loads(line) for line in options.data.read_bytes().splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        sqlite = f"sqlite:///{folder}/memory.db"
        if options.only != "speed":
            measure_recall(sqlite, options.model, users)
        if options.only != "recall":
            with redis_url() as redis, PostgresServer() as postgres:
                urls = {"SQLite": sqlite, "Redis": redis, "PostgreSQL": postgres.database(pgvector=False)}
                for (backend, url), thread_count in itertools.product(urls.items(), (10, 200)):
                    measure_speed(backend, url, options.model, users, thread_count)


if __name__ == "__main__":
    main()
