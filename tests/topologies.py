"""Redis as it runs in production, on loopback: replicas, Sentinel, Cluster, and TLS with a restricted user."""

import os
import re
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest
import trustme

from tests.servers import RedisServer, free_port, wait_until

REDIS_PAGE = Path(__file__).parent.parent / "docs/reference/redis.md"
PRODUCTS = {
    "redis": "redis-server",
    "valkey": "valkey-server",
    "redis8": os.environ.get("REDIS8_SERVER", "redis8-server"),
}
PRODUCT_MARKS = [
    pytest.param(binary, id=name, marks=[pytest.mark.slow] * (name != "redis")) for name, binary in PRODUCTS.items()
]
PASSWORD = "hunter2"
SLOTS = 16_384

_SYNC_AT_ONCE = ("--repl-diskless-sync-delay", 0)


def subfolder(folder, name):
    (folder / name).mkdir()
    return folder / name


def hosts(servers):
    return ",".join(f"127.0.0.1:{server.port}" for server in servers)


def wait_for_replicas(master, count):
    """Until they confirm a write: a replica that is listed as online may not be fed yet."""

    def confirmed():
        return master.client.pipeline(transaction=False).publish("ready", "").wait(count, 100).execute()[1] >= count

    wait_until(confirmed)


@contextmanager
def replicated(folder, replicas=1, binary="redis-server"):
    """Gives a master, then its replicas."""
    with ExitStack() as stack:

        def start(name, *more):
            server = RedisServer(subfolder(folder, name), *_SYNC_AT_ONCE, *more, binary=binary)
            return stack.enter_context(server)

        master = start("master")
        others = [start(f"replica-{number}", "--replicaof", "127.0.0.1", master.port) for number in range(replicas)]
        wait_for_replicas(master, replicas)
        yield master, *others


class Sentinels:
    """Sentinels that watch a master under the name `memory`."""

    def __init__(self, folder, master, count=3, certificates=None):
        self.servers = []
        for number in range(count):
            home = subfolder(folder, f"sentinel-{number}")
            (home / "sentinel.conf").write_text(
                f"sentinel monitor memory 127.0.0.1 {master.tls_port if certificates else master.port} 2\n"
                "sentinel down-after-milliseconds memory 2000\n"
                "sentinel failover-timeout memory 5000\n"
            )
            server = RedisServer(home, certificates=certificates)
            server.command[1:] = [str(home / "sentinel.conf"), *_without_save(server.command[1:]), "--sentinel"]
            self.servers.append(server)
        self.url = f"redis+sentinel://{hosts(self.servers)}/memory"

    def wait_until_able_to_fail_over(self):
        def ready(server):
            peers, replicas = server.client.sentinel_sentinels("memory"), server.client.sentinel_slaves("memory")
            return (
                len(peers) == len(self.servers) - 1
                and replicas
                and all(each["master-link-status"] == "ok" for each in replicas)
            )

        wait_until(lambda: all(map(ready, self.servers)))

    def master_ports(self):
        return {server.client.sentinel_master("memory")["port"] for server in self.servers}

    def __enter__(self):
        with ExitStack() as stack:
            for server in self.servers:
                stack.enter_context(server)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


def _without_save(arguments):
    at = arguments.index("--save")
    return arguments[:at] + arguments[at + 2 :]


def cluster_command(node, *words):
    return node.client.execute_command("CLUSTER", *words)


class Cluster:
    """Three masters that share the slots."""

    def __init__(self, folder, **server_options):
        self._folder, self._server_options = folder, server_options
        self._stack = ExitStack()
        self.nodes = []

    def add_node(self):
        """A master without slots."""
        bus = free_port()
        options = ("--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", 3000)
        tls = "certificates" in self._server_options
        options += ("--tls-cluster", "yes" if tls else "no")
        node = RedisServer(
            subfolder(self._folder, f"node-{len(self.nodes)}"), *options, *_SYNC_AT_ONCE, **self._server_options
        )
        self._stack.enter_context(node)
        node.id = cluster_command(node, "MYID").decode()
        cluster_command(node, "SET-CONFIG-EPOCH", len(self.nodes) + 1)
        for other in self.nodes:
            cluster_command(other, "MEET", "127.0.0.1", node.tls_port if tls else node.port, bus)
        self.nodes.append(node)
        wait_until(
            lambda: all(
                other.id.encode() in cluster_command(each, "NODES") for each in self.nodes for other in self.nodes
            )
        )
        return node

    def add_replica(self, master):
        replica = self.add_node()
        self.wait_until_up()
        cluster_command(replica, "REPLICATE", master.id)
        wait_for_replicas(master, 1)
        wait_until(lambda: all(f"slave {master.id}".encode() in cluster_command(each, "NODES") for each in self.nodes))
        return replica

    def wait_until_up(self):
        wait_until(lambda: all(b"cluster_state:ok" in cluster_command(node, "INFO") for node in self.nodes))

    def owner(self, slot):
        ranges = cluster_command(self.nodes[0], "SLOTS")
        port = next(master[1] for first, last, master, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    @contextmanager
    def moving(self, slot, target):
        """Move a slot as `redis-cli --cluster reshard` does. Gives a function that moves so many of its keys."""
        self.wait_until_up()
        source = self.owner(slot)
        cluster_command(target, "SETSLOT", slot, "IMPORTING", source.id)
        cluster_command(source, "SETSLOT", slot, "MIGRATING", target.id)

        def move(count):
            if keys := cluster_command(source, "GETKEYSINSLOT", slot, count):
                source.client.migrate("127.0.0.1", target.port, keys, 0, 5000)
            return len(keys)

        yield move
        while move(3):
            pass
        for node in dict.fromkeys([target, source, *self.nodes]):
            cluster_command(node, "SETSLOT", slot, "NODE", target.id)

    def __enter__(self):
        with self._stack:
            for number in range(3):
                first, last = SLOTS * number // 3, SLOTS * (number + 1) // 3 - 1
                cluster_command(self.add_node(), "ADDSLOTSRANGE", first, last)
            self.wait_until_up()
            self._stack = self._stack.pop_all()
        self.url = f"redis+cluster://{hosts(self.nodes)}"
        return self

    def __exit__(self, *_):
        self._stack.close()


def documented_acl():
    """The words of the ACL rule on the Redis page, from the user's name on, with the tests' password."""
    (rule,) = re.findall(r"^ACL SETUSER (.*?)^```", REDIS_PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return rule.replace(">PASSWORD", f">{PASSWORD}").split()


class Certificates:
    """An authority of the test's own, and what it issued to a server and a client."""

    def __init__(self, folder, name="127.0.0.1"):
        authority = trustme.CA()
        self.authority, self.server, self.client = (folder / f"{each}.pem" for each in ("ca", "server", "client"))
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(self.server)
        authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(self.client)
        self.query = urlencode({"ssl_ca_certs": self.authority, "ssl_certfile": self.client})
        self.options = ("--tls-cert-file", self.server, "--tls-key-file", self.server)
        self.options += ("--tls-ca-cert-file", self.authority)


def add_documented_user(server):
    """And lock the default user, so that a client cannot get by without signing in."""
    server.client.execute_command("ACL", "SETUSER", *documented_acl())
    server.client.config_set("requirepass", "administrator")


@contextmanager
def secured(folder, certificates, binary="redis-server"):
    """A server whose `url` needs TLS, a client certificate and the documented user. `client` is an administrator."""
    with RedisServer(folder, binary=binary, certificates=certificates) as server:
        add_documented_user(server)
        server.url = f"rediss://flow-memory:{PASSWORD}@127.0.0.1:{server.tls_port}/1?{certificates.query}"
        yield server


@contextmanager
def _behind_sentinel(folder):
    with replicated(folder) as (master, _), Sentinels(folder, master) as sentinels:
        yield sentinels


DEPLOYMENTS = {
    "valkey": lambda folder: RedisServer(folder, binary=PRODUCTS["valkey"]),
    "redis8": lambda folder: RedisServer(folder, binary=PRODUCTS["redis8"]),
    "cluster": Cluster,
    "sentinel": _behind_sentinel,
    "tls-acl": lambda folder: secured(folder, Certificates(folder)),
}
"""What the contract suite also runs on. Each takes a folder, and is a context that gives something with a `url`."""
