"""The Prefect block that says where memory is kept."""

from prefect.blocks.core import Block
from pydantic import Field, SecretStr


class FlowMemoryStore(Block):
    """Where Flow Memory keeps its data. Choose a saved block by setting FLOW_MEMORY_BLOCK to its name.

    Example:
        ```python
        from flow_memory.nodes import FlowMemoryStore

        FlowMemoryStore(url="redis://localhost:6379/0", project="billing").save("production")
        ```
    """

    _block_type_name = "Flow Memory Store"
    _block_type_slug = "flow-memory-store"

    url: SecretStr = Field(title="URL", description="A Redis, PostgreSQL or SQLite URL, with any password.")
    project: str | None = Field(
        default=None,
        description="Projects never see each other's data. Left empty, FLOW_MEMORY_PROJECT decides.",
    )
    collections_url: SecretStr | None = Field(
        default=None,
        title="Collections URL",
        description="A PostgreSQL or SQLite URL. Left empty, FLOW_MEMORY_COLLECTIONS_URL decides.",
    )
