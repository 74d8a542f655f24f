"""The facts' embedding vectors. The first process that needs one computes it, and stores it for the others."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress

from flow_memory.codec import values
from flow_memory.engine import commands
from flow_memory.engine.transactions import as_item
from flow_memory.errors import Conflict, StoreUnavailable
from flow_memory.facts.layout import Partition
from flow_memory.facts.repository import Repository
from flow_memory.search.embeddings import Embedder


def vectors_for(
    repository: Repository, partition: Partition, embedder: Embedder, texts: Mapping[str, str]
) -> dict[str, bytes]:
    """Return each text's vector by id. A missing one is computed, and stored unless its fact has changed meanwhile."""
    keys = partition.items, partition.vectors
    records, stored = repository.execute(*(commands.get_items(key, texts) for key in keys))
    vectors: dict[str, bytes] = {}
    unchanged: dict[str, bytes] = {}
    for item_id, record, json in zip(texts, records, stored, strict=True):
        if record and values.decode(record)["content"] == texts[item_id]:
            unchanged[item_id] = record
            if json and (found := values.decode(json))["model"] == embedder.name:
                vectors[item_id] = b64decode(found["vector"])
    missing = [item_id for item_id in texts if item_id not in vectors]
    made = embedder.embed([texts[item_id] for item_id in missing]) if missing else []
    vectors.update(zip(missing, made, strict=True))
    new = {
        item_id: as_item({"model": embedder.name, "vector": b64encode(vectors[item_id]).decode()})
        for item_id in missing
        if item_id in unchanged
    }
    if new:
        # Storing a vector only saves other processes from computing it, so a failure must not fail the search.
        with suppress(Conflict, StoreUnavailable):
            check = commands.expect_items(partition.items, {item_id: unchanged[item_id] for item_id in new})
            repository.execute(check, commands.set_items(partition.vectors, new, repository.settings.max_items))
    return vectors
