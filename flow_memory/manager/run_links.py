"""Links to flow runs in Prefect's UI. Its address comes from the environment, so Prefect need not be imported."""

import os
import re
from urllib.parse import quote, urlsplit


def run_url(run_id: str) -> str | None:
    base = _prefect_pages()
    return base and f"{base}/runs/flow-run/{quote(run_id, safe='')}"


def _prefect_pages() -> str | None:
    given = os.environ.get("PREFECT_UI_URL", "").strip()
    try:
        parts = urlsplit(given or os.environ.get("PREFECT_API_URL", "").strip())
    except ValueError:
        return None
    # A password in the address must not reach a page.
    host, path = parts.netloc.rpartition("@")[2], parts.path.rstrip("/")
    if parts.scheme not in ("http", "https") or not host:
        return None
    if not given and (cloud := re.fullmatch(r"/api/accounts/([^/]+)/workspaces/([^/]+)", path)):
        host, path = re.sub(r"^api\.", "app.", host), f"/account/{cloud[1]}/workspace/{cloud[2]}"
    elif not given:
        path = path.removesuffix("/api")
    return f"{parts.scheme}://{host}{path}"
