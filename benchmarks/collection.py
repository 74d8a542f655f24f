"""Collections beside Chroma, and their search on BANKING77. See docs/reference/performance.md.

python -m benchmarks.collection FOLDER [precision] [sqlite] [postgres] [pgvector] [million]

FOLDER has requests.csv and queries.csv, with the columns text and category. The cases of one database need
`pip install chromadb`.
"""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.measuring import in_turns, report
from flow_memory import Memory
from flow_memory.search import embeddings
from flow_memory.search.vectors import encoded, matrix_of
from flow_memory.settings import Settings
from tests.servers import PostgresServer

RECORDS = 100_000
NONSENSE = ["zxqv blorp", "asdf qwer", "lorem ipsum dolor", "the mating habits of penguins", "how to bake sourdough"]
FIELDS = {"id": str, "text": str, "category": str, "shard": int}
COLD = """
import sys, time
import numpy, onnxruntime, tokenizers  # the model needs these anyway, so they are not timed
vector = bytes.fromhex(sys.argv[1])
start = time.perf_counter()
from flow_memory import Memory
from flow_memory.search import embeddings
embeddings._loaded["known"] = type("Known", (), {"name": "known", "embed": lambda _, texts: [vector]})()
collection = Memory().collection("requests")
imported = time.perf_counter()
assert len(collection.search(sys.argv[2])) == 10
print(time.perf_counter() - start, imported - start)
"""


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def precision(folder, urls):
    queries = rows(folder / "queries.csv")
    for database, url in urls.items():
        os.environ["FLOW_MEMORY_EMBEDDINGS"] = embeddings.DEFAULT_MODEL
        Memory(project="precision", collections_url=url).collection("requests").import_file(
            folder / "requests.csv", search="text"
        )
        for model in (embeddings.DEFAULT_MODEL, "off"):
            os.environ["FLOW_MEMORY_EMBEDDINGS"] = model
            requests = Memory(project="precision", collections_url=url).collection("requests")
            found = [requests.search(query["text"]) for query in queries]
            right = sum(
                hit.record["category"] == query["category"]
                for query, hits in zip(queries, found, strict=True)
                for hit in hits
            )
            best = sorted(hits[0].score for hits in found if hits)
            nonsense = max((hit.score for text in NONSENSE for hit in requests.search(text)), default=0)
            print(
                f"{database}, model {model}: precision@10 {10 * right / len(queries):.1f}; the best hit scores over "
                f"{best[len(best) // 100]:.2f} for 99% of the queries, and nonsense at most {nonsense:.2f}",
                flush=True,
            )


class Known:
    """A model that looks up precomputed vectors, so that embedding time is not measured."""

    name = "known"

    def __init__(self):
        self.vectors = {}

    def embed(self, texts):
        return [self.vectors[text] for text in texts]


class Corpus:
    """Each record joins two real requests, and its vector is a blend of theirs."""

    def __init__(self, folder):
        model = embeddings.load_embedder(Settings(embeddings=embeddings.DEFAULT_MODEL))
        requests, self.queries = (
            rows(folder / "requests.csv"),
            [row["text"] for row in rows(folder / "queries.csv")][::2],
        )
        real = matrix_of(model.embed([row["text"] for row in requests]))
        pairs = np.random.default_rng(1).choice(len(requests) ** 2, RECORDS, replace=False)
        self.records, known = [], Known()
        for number, (one, other) in enumerate(zip(*np.divmod(pairs, len(requests)), strict=True)):
            text = f"{requests[one]['text']} {requests[other]['text']}"
            known.vectors[text] = encoded(real[one] + 0.7 * real[other])
            self.records.append(
                {"id": f"r{number}", "text": text, "category": requests[one]["category"], "shard": number % 100}
            )
        self.matrix = matrix_of(known.embed([record["text"] for record in self.records]))
        self.asked = model.embed(self.queries)
        # A query with no words is ranked by its vector alone.
        self.wordless = [f"{number:b}".replace("0", "?").replace("1", "!") for number in range(len(self.queries))]
        known.vectors.update(zip(self.queries + self.wordless, self.asked * 2, strict=True))
        embeddings._loaded["known"] = known

    def recall(self, search, step):
        """Return the share of the true ten nearest, among every `step`th record, that the search finds."""
        shares = []
        for number, vector in enumerate(matrix_of(self.asked)):
            cosines = self.matrix @ vector
            tenth = np.sort(cosines[::step])[-10]
            shares.append(sum(cosines[int(key[1:])] >= tenth - 1e-5 for key in search(number)) / 10)
        return f"{statistics.mean(shares):.1%}"


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def loaded_chroma(corpus, folder):
    import chromadb

    client = chromadb.PersistentClient(str(folder / "chroma"), chromadb.Settings(anonymized_telemetry=False))
    peer = client.create_collection("requests", embedding_function=None, metadata={"hnsw:space": "cosine"})

    def load():
        for start in range(0, RECORDS, 5000):
            batch = corpus.records[start : start + 5000]
            details = [{"category": each["category"], "shard": each["shard"]} for each in batch]
            peer.add(
                [each["id"] for each in batch],
                corpus.matrix[start : start + 5000],
                details,
                [each["text"] for each in batch],
            )

    return peer, timed(load)


def beside_chroma(database, url, corpus, peer, peers_load):
    os.environ.update(FLOW_MEMORY_EMBEDDINGS="known", FLOW_MEMORY_COLLECTIONS_URL=url)
    ours = Memory().collection("requests")
    ours.create(FIELDS, key="id", index=["category", "shard"], search=["text"])
    load = timed(lambda: ours.put(corpus.records))
    print(f"{database}: load {load:.1f} / {peers_load:.1f} s = {load / peers_load:.2f}×", flush=True)
    keys, categories = (cycle([record[name] for record in corpus.records[::97]]) for name in ("id", "category"))
    report("get", *in_turns(lambda: ours.get(next(keys)), lambda: peer.get([next(keys)])), 1)
    finds = (
        lambda: ours.find({"category": next(categories)}, limit=50),
        lambda: peer.get(where={"category": next(categories)}, limit=50),
    )
    report("find 50", *in_turns(*finds, rounds=10, calls=20), 0.1)
    asked, numbers = matrix_of(corpus.asked), cycle(range(len(corpus.asked)))
    for case, where, step, target in (("", None, 1, 4), (", 1% filter", {"shard": 0}, 100, 0.5)):

        def search(number, texts=corpus.wordless, where=where):
            return [hit.record["id"] for hit in ours.search(texts[number], where)]

        def peers(number, where=where):
            return peer.query(asked[number], n_results=10, where=where)["ids"][0]

        for name, texts in (("by meaning", corpus.wordless), ("with keywords", corpus.queries)):
            rivals = (lambda texts=texts: search(next(numbers), texts), lambda: peers(next(numbers)))
            report(f"search {name}{case}", *in_turns(*rivals, rounds=10, calls=20), target)
        print(f"of the exact ten{case}: {corpus.recall(search, step)} / {corpus.recall(peers, step)}", flush=True)
    tenth = corpus.recall(lambda number: search(number, where={"shard": {"$in": range(0, 100, 10)}}), 10)
    print(f"of the exact ten, 10% filter: {tenth}")
    command = [sys.executable, "-c", COLD, corpus.asked[0].hex(), corpus.queries[0]]
    with tempfile.TemporaryDirectory() as bytecode:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        runs = [subprocess.check_output(command, env=environment) for _ in range(6)][1:]
    whole, imports = sorted(tuple(map(float, each.split())) for each in runs)[2]
    print(f"a new process's first search: {whole:.2f} s, of which {imports:.2f} s are imports", flush=True)
    os.environ["FLOW_MEMORY_EMBEDDINGS"] = "off"
    plain = Memory().collection("requests")
    times = [timed(lambda query=query: plain.search(query)) for query in corpus.queries[:100]]
    print(f"search by keywords alone: {statistics.median(times) * 1000:.0f} ms", flush=True)


def million(folder, database, url):
    """Import in a separate process, so that its peak memory can be measured."""
    os.environ.update(FLOW_MEMORY_EMBEDDINGS="off", FLOW_MEMORY_COLLECTIONS_URL=url)
    calls = []
    for size in (10_000, 1_000_000):
        with open(folder / "people.csv", "w") as file:
            file.write("email,name,team,age,spend,born\n")
            for n in range(size):
                file.write(
                    f"{n * 7919 % size}@example.com,Person {n},t{n % 100},{n % 90},{n % 977}.25,{1950 + n % 60}-03-14\n"
                )
        people = Memory().collection(f"people {size}")
        people.create(
            {"email": str, "name": str, "team": str, "age": int, "spend": "Decimal", "born": "date"},
            "email",
            index="team",
        )
        code = "import sys, flow_memory; flow_memory.Memory().collection(sys.argv[1]).import_file(sys.argv[2])"
        code += "; print([line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0])"
        start = time.perf_counter()
        peak = int(subprocess.check_output([sys.executable, "-c", code, people.name, folder / "people.csv"]))
        print(
            f"{database}: import of {size:,} rows {time.perf_counter() - start:.0f} s, {peak / 1000:.0f} MB", flush=True
        )
        keys, teams = (
            cycle(f"{n * 104_729 % size}@example.com" for n in range(5000)),
            cycle(f"t{n}" for n in range(100)),
        )
        calls.append(
            (
                lambda each=people, keys=keys: each.get(next(keys)),
                lambda each=people, teams=teams: each.find({"team": next(teams)}, limit=50),
            )
        )
    for case, small, large in zip(("get", "find 50"), *calls, strict=True):
        report(f"{case} at 1,000,000 against 10,000", *in_turns(large, small, rounds=10), 2)


def main(folder, *cases):
    cases = cases or ("precision", "sqlite", "postgres", "pgvector", "million")
    with ExitStack() as running:
        work = Path(running.enter_context(tempfile.TemporaryDirectory()))
        os.environ["FLOW_MEMORY_URL"] = f"sqlite:///{work}/memory.db"
        server = running.enter_context(PostgresServer())
        urls = {"sqlite": f"sqlite:///{work}/records.db"} | {
            name: server.database(pgvector=name == "pgvector") for name in ("postgres", "pgvector")
        }
        if "precision" in cases:
            precision(Path(folder), {name: urls[name] for name in ("sqlite", "pgvector")})
        if chosen := [name for name in urls if name in cases]:
            corpus = Corpus(Path(folder))
            peer = loaded_chroma(corpus, work)
            for name in chosen:
                beside_chroma(name, urls[name], corpus, *peer)
        for name in ("sqlite", "postgres") if "million" in cases else ():
            million(work, name, urls[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
