import pytest

from flow_memory import __version__


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_server_reports_the_packages_version(flow_memory, mode):
    from mcp import Client

    from flow_memory.mcp_server import ToolServer

    async with Client(ToolServer(flow_memory.facts("ada", "reviewer")), mode=mode) as client:
        assert (client.server_info.name, client.server_info.version) == ("flow-memory", __version__)
