"""A throwaway PostgreSQL and PgBouncer on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import psycopg

from tests.support.server import free_port
from tests.support.waiting import wait_until

PASSWORD = "p@ss/w0rd-of-app"
# Neither server runs as root.
AS_OWNER = {"user": "postgres"} if os.geteuid() == 0 else {}


def _program(name):
    folders = [
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
        os.environ["PATH"],
        "/usr/sbin",
    ]
    found = shutil.which(name, path=os.pathsep.join(folders))
    assert found, f"{name} is not installed; run `make test-services`"
    return found


def dump(url):
    """Every workspace in the database, as the manual's `pg_dump` saves them."""
    command = [_program("pg_dump"), "--schema=scorewire", "--no-owner", "--no-privileges", url]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def restore(url, dump):
    """Puts every workspace back as it was dumped, in one transaction. Clients may stay."""
    command = [_program("psql"), "-Xq", "--single-transaction", "--set=ON_ERROR_STOP=1"]
    # Clients take `events` first too, so this waits for them and cannot deadlock with them.
    steps = ["-c", "DROP TABLE IF EXISTS scorewire.events"]
    steps += ["-c", "DROP SCHEMA IF EXISTS scorewire CASCADE", "-f", "-"]
    done = subprocess.run([*command, *steps, url], input=dump, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


class Postgres:
    """Its databases belong to `app`, an ordinary role that signs in with a password."""

    def __enter__(self):
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="scorewire-postgres-"))
        if AS_OWNER:
            shutil.chown(self._folder, **AS_OWNER)
        self._run(
            "initdb", "-Atrust", "-Upostgres", "-E", "UTF8", "--no-locale", "--no-sync", "data"
        )
        (self._folder / "data/pg_hba.conf").write_text(
            "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        self._start()
        self.as_admin(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        """After a crash. Syncing every earlier test's database first could take minutes."""
        self._start("-c fsync=off")

    def _start(self, more=""):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c max_connections=200 {more}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def crash(self):
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def as_admin(self, statement, database="postgres"):
        url = f"postgresql://postgres@127.0.0.1:{self.port}/{database}"
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, owner="app"):
        name = f"test_{os.urandom(4).hex()}"
        self.as_admin(f"CREATE DATABASE {name} OWNER {owner}")
        return f"postgresql://app:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{name}"

    @contextmanager
    def pgbouncer(self, url):
        """Yields the same database's URL through PgBouncer in transaction mode."""
        port = free_port()
        (self._folder / "users").write_text(f'"app" "{PASSWORD}"\n')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\n"
        )
        command = [_program("pgbouncer"), "-q", "pgbouncer.ini"]
        pooled = url.replace(f":{self.port}/", f":{port}/")
        with subprocess.Popen(command, cwd=self._folder, **AS_OWNER) as bouncer:
            try:
                wait_until(lambda: _answers(pooled))
                yield pooled
            finally:
                bouncer.kill()

    def _run(self, program, *arguments):
        command = [_program(program), *arguments]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **AS_OWNER)


def _answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True
