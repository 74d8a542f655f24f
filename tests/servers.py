"""Servers that the tests start on loopback, and a way to wait for things."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import redis


def wait_until(condition, seconds=30):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name):
    """The program's path. Without it the test is skipped, or in CI fails."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


class RedisServer:
    def __init__(self, folder, *options, binary="redis-server", certificates=None):
        self.port = free_port()
        if certificates:
            self.tls_port = free_port()
            options += ("--tls-port", self.tls_port, *certificates.options)
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis("127.0.0.1", self.port)
        self.command = [program(binary), "--port", str(self.port), "--bind", "127.0.0.1", "--dir", str(folder)]
        self.command += ["--save", "", *map(str, options)]

    def start(self):
        # Python ignores SIGXFSZ. Left so, a limit on file size gives the server an error, as a full disk does.
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, restore_signals=False)
        wait_until(self._answers)

    def _answers(self):
        assert self.process.poll() is None, f"{self.command} ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), timeout=1) as probe:
            probe.sendall(b"PING\r\n")
            return not probe.recv(100).startswith(b"-LOADING")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def refusals(self, code):
        """How often the server has answered with this error."""
        return self.client.info("errorstats").get(f"errorstat_{code}", {"count": 0})["count"]

    def restart(self):
        self.kill()
        self.start()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    @contextmanager
    def frozen(self):
        self.freeze()
        yield
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.kill()


@contextmanager
def fake_redis():
    from fakeredis import TcpFakeServer

    server = TcpFakeServer(("127.0.0.1", 0))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"redis://127.0.0.1:{server.server_address[1]}/0"
    server.shutdown()
    server.server_close()


class Proxy:
    """Stands before a test's server. `lose_reply(request)` says when to hang up instead of answering."""

    def __init__(self, port):
        self.lose_reply = lambda request: False
        self.before_request = lambda data: None
        self.requests = self.lost = self.answered_bytes = 0
        self._upstream = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        threading.Thread(target=self._accept, daemon=True).start()

    def lead_to(self, port):
        self._upstream = port

    def lose_next_reply(self, containing=b"EVALSHA", meanwhile=lambda: None):
        def once(request):
            if containing in request:
                self.lose_reply = lambda request: False
                meanwhile()
            return containing in request

        self.lose_reply = once

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._upstream))
                request = bytearray()
                for pump in (self._forward, self._answer):
                    threading.Thread(target=self._pump, args=(pump, client, server, request), daemon=True).start()

    def _pump(self, pump, client, server, request):
        with suppress(OSError):
            pump(client, server, request)
        for end in (client, server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _forward(self, client, server, request):
        while data := client.recv(65536):
            self.requests += not request
            request += data
            self.before_request(data)
            server.sendall(data)

    def _answer(self, client, server, request):
        while data := server.recv(65536):
            asked = bytes(request)
            request.clear()
            if asked and not data.startswith(b"-NOSCRIPT") and self.lose_reply(asked):
                self.lost += 1
                return
            self.answered_bytes += len(data)
            client.sendall(data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class PostgresServer:
    """Its locale is not C, so that text which is compared by the locale shows up."""

    def __init__(self, *, encoding="UTF8"):
        self._programs = Path(program("postgres")).resolve().parent
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._encoding = encoding
        # The server will not run as root, and pytest's folders are closed to other users.
        self._user = {"user": "nobody"} if hasattr(os, "geteuid") and os.geteuid() == 0 else {}
        self._folder = tempfile.mkdtemp(prefix="flow-memory-postgres-")
        if self._user:
            shutil.chown(self._folder, "nobody")

    def __enter__(self):
        locale = ["--locale-provider=icu", "--icu-locale=en-US"] if self._encoding == "UTF8" else []
        command = [self._programs / "initdb", "-U", "postgres", "-N", "-E", self._encoding, "--locale=C", *locale, "."]
        subprocess.run(command, cwd=self._folder, check=True, capture_output=True, **self._user)
        self.start()
        return self

    def start(self):
        options = ["-D", ".", "-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-c", "timezone=Asia/Kathmandu"]
        self.process = subprocess.Popen(
            [self._programs / "postgres", *options], cwd=self._folder, stderr=subprocess.DEVNULL, **self._user
        )
        wait_until(self._answers)

    def _answers(self, url=None):
        import psycopg

        assert self.process.poll() is None, "postgres ended"
        with suppress(psycopg.OperationalError):
            return self.run("SELECT 1", url)

    def run(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()

    def database(self, *, pgvector):
        """The URL of a new database. Only a superuser may add pgvector, so without it the owner is a plain role."""
        if pgvector and not self.run("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("pgvector is not installed")
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.run(f"CREATE ROLE {name} LOGIN PASSWORD 's3cret' {'SUPERUSER' * pgvector}")
        self.run(f"CREATE DATABASE {name} OWNER {name}")
        return f"postgresql://{name}:s3cret@127.0.0.1:{self.port}/{name}"

    def database_with_clock(self):
        """The URL of a new database whose clock stands still, and a function that sets it, in Unix milliseconds."""
        url = self.database(pgvector=False)
        self.run(
            "CREATE TABLE clock AS SELECT now(); ALTER ROLE CURRENT_USER SET search_path = public, pg_catalog", url
        )
        for name in ("clock_timestamp", "statement_timestamp"):
            self.run(f"CREATE FUNCTION {name}() RETURNS timestamptz LANGUAGE sql AS 'TABLE public.clock'", url)
        return url, lambda ms: self.run(f"UPDATE clock SET now = to_timestamp(0) + interval '{ms} ms'", url)

    def restart(self, files=None):
        """As after a crash. `files` are written to the data folder while the server is down."""
        self.stop()
        for name, text in (files or {}).items():
            (path := Path(self._folder, name)).write_text(text)
            path.chmod(0o600)
            if self._user:
                shutil.chown(path, "nobody")
        self.start()

    @contextmanager
    def behind_pgbouncer(self, url):
        """Gives the URL of a PgBouncer in transaction mode, whose clients share two connections to the database."""
        port, name, file = free_port(), url.rpartition("/")[2], Path(self._folder, "pgbouncer.ini")
        file.write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={self.port} user={name}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            "default_pool_size = 2\nserver_round_robin = 1\n"
        )
        bounced = url.replace(f":{self.port}/", f":{port}/")
        with subprocess.Popen([program("pgbouncer"), "-q", file], **self._user) as process:
            try:
                wait_until(lambda: self._answers(bounced))
                yield bounced
            finally:
                process.kill()

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)
