import prefect
from packaging.version import Version

OLD_PREFECT = Version(prefect.__version__) < Version("3.9.4")
"""It does not retry a flow that returns a failure, commits on after a part has failed, and its process pool
gives every task the context of the first."""
