import pytest
from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter


@pytest.fixture
def client(prefect_server):
    with get_client(sync_client=True) as opened:
        yield opened


@pytest.fixture
def snapshots(client):
    """Gives the artifacts of the run that ended in a state."""

    def of(state):
        found = ArtifactFilter(flow_run_id={"any_": [state.state_details.flow_run_id]}, type={"any_": ["markdown"]})
        return [artifact.data for artifact in client.read_artifacts(artifact_filter=found)]

    return of
