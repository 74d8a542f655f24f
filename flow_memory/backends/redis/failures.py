"""Classifies redis-py's errors: what to tell the user, whether to retry, and whether a write may have applied."""

import redis

from flow_memory.backends.redis.address import Address

IN_A_CLUSTER = "the server is part of a cluster. Start the URL with redis+cluster://."
_NO_PERMISSION = "the Redis user lacks a permission. Give it the ACL rule in docs/reference/redis.md."
_BAD_CREDENTIALS = "Redis refused the user name or password. Correct them in the URL."
_BAD_FILE = "a TLS file is missing or not valid. Check ssl_ca_certs, ssl_certfile and ssl_keyfile in the URL."
_MOVING = "its slot is being moved to another server. Try again; if the move is stuck, run redis-cli --cluster fix."

_TOO_MANY_CLIENTS = "the server has reached its maxclients. Raise that, or lower FLOW_MEMORY_MAX_CONNECTIONS."
_NO_WAIT = "WAIT is disabled on this server. Allow it, or unset FLOW_MEMORY_WAIT_FOR_REPLICAS."

_RETRYABLE_CODES = {"ASK", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN", "BUSY", "LOADING", "UNBLOCKED"}
_ADVICE_BY_CODE = {
    "OOM": "Redis is out of memory. Remove keys or raise maxmemory; reads and removals still work.",
    "READONLY": "the server is a read-only replica. Point the URL at the master, or use redis+sentinel://.",
    "MASTERDOWN": "the server is a replica that has lost its master. Point the URL at the master.",
    "MOVED": IN_A_CLUSTER,
    "ASK": _MOVING,
    "TRYAGAIN": _MOVING,
    "CLUSTERDOWN": "the cluster is down. Bring its failed servers back; redis-cli --cluster check names them.",
    "LOADING": "Redis is still loading its data. Try again, or raise FLOW_MEMORY_TIMEOUT.",
    "BUSY": "Redis is busy with a long script. Try again, or raise FLOW_MEMORY_TIMEOUT.",
    "UNBLOCKED": "the server stopped being the master during the write. Try again.",
    "MISCONF": "Redis cannot write to its disk and refuses writes. Free space there, and see its log.",
    "NOREPLICAS": "Redis has too few healthy replicas to accept a write. Bring a replica back.",
    "NOPERM": _NO_PERMISSION,
}
# Errors of configuration that have no code, by a part of their text.
_ADVICE_BY_TEXT = {
    "Protocol error: unauthenticated": _BAD_CREDENTIALS,
    "The user executing the script": _NO_PERMISSION,
    "ACL failure in script": _NO_PERMISSION,
    "cluster support disabled": "the server is not part of a cluster. Start the URL with redis://.",
    "CERTIFICATE_REQUIRED": "the server wants a client certificate. Give ssl_certfile and ssl_keyfile in the URL.",
    "undeclared key": "the server refuses scripts that use undeclared keys, as Dragonfly does. Use Redis or Valkey.",
    "[X509": _BAD_FILE,
    "PEM lib": _BAD_FILE,
}


class Failure(redis.RedisError):
    """A classified error. Its text gives the cause and the remedy."""

    def __init__(self, text: str, *, retryable: bool = False, in_doubt: bool = False) -> None:
        super().__init__(text)
        self.retryable = retryable
        """The same request may succeed shortly, on this server or another."""
        self.in_doubt = in_doubt
        """The server may have carried the request out."""


def classify(error: redis.RedisError, address: Address, *, first_try: bool = True) -> Failure:
    if isinstance(error, Failure):
        return error
    # Redis quotes the arguments of an unknown command, and those may be the user's data.
    message = str(error).partition(", with args")[0].rstrip(". ")
    if advice := _configuration_advice(error, message, address):
        return Failure(advice)

    if "max number of clients" in message:
        return Failure(_TOO_MANY_CLIENTS, retryable=True)
    if "unknown command 'wait'" in message.lower():
        return Failure(_NO_WAIT, in_doubt=True)

    code = getattr(error, "status_code", None) or ""
    if isinstance(error, redis.ResponseError) or code in _ADVICE_BY_CODE:
        unknown = f"Redis answered {message!r}. It must be Redis 7.0+ or Valkey, with scripts allowed."
        # After a failover behind one host name, a new connection reaches the new master.
        has_moved = code in {"MOVED", "READONLY"} and (first_try or bool(address.topology))
        is_new_master = code == "NOREPLICAS" and bool(address.topology)  # its replicas are about to join it
        from_wait = code == "UNBLOCKED" or "'wait'" in message.lower()  # WAIT fails after its write
        retryable = has_moved or is_new_master or code in _RETRYABLE_CODES
        return Failure(_ADVICE_BY_CODE.get(code, unknown), retryable=retryable, in_doubt=from_wait)

    was_sent = not code and "connecting to" not in message.lower()
    if isinstance(error, redis.TimeoutError):
        text = f"the server did not answer in time ({message}). Check it and the network, or raise FLOW_MEMORY_TIMEOUT"
    else:
        text = f"{message}. Check that the server is running and that the URL is right"
        if was_sent:
            text += "; the server may want ssl_certfile" if address.tls else "; a TLS port needs rediss://"
    is_network = isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.InvalidResponse)
    return Failure(text + ".", retryable=is_network, in_doubt=is_network and was_sent)


def _configuration_advice(error: redis.RedisError, message: str, address: Address) -> str | None:
    """Return the advice for an error that only a change of configuration can fix, or else None."""
    if isinstance(error, redis.AuthenticationError):
        return _BAD_CREDENTIALS
    if "CERTIFICATE_VERIFY_FAILED" in message:
        return f"{message}. The certificate must name this host, and come from the authority in ssl_ca_certs."
    if address.tls and "No such file" in message:
        return _BAD_FILE
    return next((advice for words, advice in _ADVICE_BY_TEXT.items() if words in message), None)


def classify_sentinel_error(error: redis.RedisError, address: Address) -> Failure:
    if isinstance(error, redis.AuthenticationError | redis.exceptions.NoPermissionError):
        return Failure("Sentinel refused the request. Correct sentinel_username and sentinel_password in the URL.")
    return classify(error, address)
