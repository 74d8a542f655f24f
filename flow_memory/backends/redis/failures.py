"""Sorts redis-py's errors into those that may pass and those that will not."""

import redis

_PASSING = {"ASK", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "BUSY", "LOADING", "UNBLOCKED"}
_ADVICE = {
    "OOM": "Redis is out of memory. Remove keys or raise maxmemory; reads and removals still work.",
    "READONLY": "the server is a read-only replica. Point the URL at the master, or use redis+sentinel://.",
    "MOVED": "the server is part of a cluster. Start the URL with redis+cluster://.",
    "MISCONF": "Redis cannot write to its disk and refuses writes. Free space there, and see its log.",
    "NOREPLICAS": "Redis has too few healthy replicas to accept a write. Bring a replica back.",
    "NOPERM": "the Redis user lacks a permission. Give it the ACL rule in docs/production.md.",
}


def code_of(error: Exception) -> str:
    return getattr(error, "status_code", None) or ""


def may_pass(error: Exception, *, has_failover: bool) -> bool:
    """Whether the same request may succeed shortly, here or on another node."""
    if isinstance(error, redis.AuthenticationError) or "CERTIFICATE_VERIFY_FAILED" in str(error):
        return False
    if isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.InvalidResponse):
        return True
    return code_of(error) in _PASSING or (has_failover and code_of(error) in {"MOVED", "READONLY"})


def explain(error: Exception) -> str:
    """The cause and the remedy."""
    if isinstance(error, redis.AuthenticationError):
        return "Redis refused the user name or password. Correct them in the URL."
    if advice := _ADVICE.get(code_of(error)):
        return advice
    # Redis quotes the arguments of a command that it does not know.
    said = str(error).partition(", with args")[0].rstrip(". ")
    if isinstance(error, redis.ResponseError):
        return f"Redis answered {said!r}. It must be Redis 7.0 or later, or Valkey, with scripts allowed."
    return f"{said}. Check that the server is running and that the URL is right."
