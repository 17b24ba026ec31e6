"""A throwaway PostgreSQL server on loopback."""

import csv
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from devtools.daemon import Daemon, free_port, local_environment
from devtools.paths import POSTGRES
from devtools.shell import DevError, write_private

_USER = "meshwright"


class Postgres:
    def __init__(self, directory: Path, port: int, password: str, settings: Sequence[str] = ()) -> None:
        self.daemon = Daemon(directory, "postgres")
        self._home = directory / "postgres"
        self.port = port
        self._password = password
        self._settings = ["listen_addresses=127.0.0.1", f"port={port}", "unix_socket_directories=", *settings]
        self._owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def url(self, database: str = "postgres") -> str:
        return f"postgres://{_USER}:{self._password}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        if not (self._home / "data" / "PG_VERSION").exists():
            self._initialise()
        self._disown_lock()
        settings = [f"--{setting}" for setting in self._settings]
        command = [str(POSTGRES / "bin" / "postgres"), "-D", str(self._home.resolve() / "data"), *settings]
        self.daemon.start(command, self._environment(), self._owner)
        self.daemon.wait_until(lambda: self._client("psql", "--no-psqlrc", "--command=SELECT").returncode == 0)

    def stop(self) -> None:
        # SIGTERM would wait for every client to leave.
        self.daemon.stop(signal.SIGINT)

    def destroy(self) -> None:
        self.stop()
        if self._home.exists():
            shutil.rmtree(self._home.resolve())
        self._home.unlink(missing_ok=True)

    def execute(self, statement: str, database: str = "postgres") -> None:
        self._output("psql", "--no-psqlrc", f"--dbname={database}", f"--command={statement}")

    def rows(self, query: str, database: str = "postgres") -> list[list[str]]:
        options = ["--no-psqlrc", "--csv", "--tuples-only", f"--dbname={database}", f"--command={query}"]
        return list(csv.reader(self._output("psql", *options).splitlines()))

    def run_script(self, script: str, database: str) -> str:
        """Stops at the first error. Gives the bare values that the script selects."""
        options = ["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--quiet", "--tuples-only", "--no-align"]
        return self._output("psql", *options, f"--dbname={database}", stdin=script)

    def dump(self, database: str) -> str:
        return self._output("pg_dump", f"--dbname={database}")

    def restore(self, database: str, dump: str) -> None:
        self.execute(f"DROP DATABASE {database} WITH (FORCE)")
        self.execute(f"CREATE DATABASE {database}")
        self.run_script(dump, database)

    def crash(self) -> None:
        """Stops without a checkpoint, so that the next start has to recover."""
        self.daemon.stop(signal.SIGQUIT)

    def promote(self) -> None:
        """Restarts as a standby and is promoted, which begins a new timeline."""
        self.stop()
        (self._home / "data" / "standby.signal").touch()
        self.start()
        self.execute("SELECT pg_promote()")

    def follow(self, primary: "Postgres") -> None:
        """Starts as a streaming standby of a server that has the same password."""
        options = [f"--dbname={primary.url()}", f"--pgdata={self._new_home() / 'data'}", "--write-recovery-conf"]
        self._make_files("pg_basebackup", *options, "--checkpoint=fast", "--no-sync")
        self.start()

    def snapshot(self) -> Path:
        """Restarts, and gives a copy of the server's files."""
        self.stop()
        copy = Path(tempfile.mkdtemp(dir=self._home)) / "data"
        subprocess.run(["cp", "-Rp", self._home / "data", copy], check=True)
        self.start()
        return copy

    def revert(self, snapshot: Path) -> None:
        """Restarts on a snapshot, which is used up."""
        self.stop()
        shutil.rmtree(self._home / "data")
        snapshot.rename(self._home / "data")
        self.start()

    def _new_home(self) -> Path:
        self.destroy()
        self._home.parent.mkdir(parents=True, exist_ok=True)
        if self._owner:
            # The directory that we were given may lie where only root can go.
            self._home.symlink_to(tempfile.mkdtemp(prefix="meshwright-postgres-", dir="/var/tmp"))
        else:
            self._home.mkdir(mode=0o700)
        home = self._home.resolve()
        write_private(home / "password", self._password)
        if self._owner:
            for path in (home / "password", home):
                os.chown(path, self._owner.pw_uid, self._owner.pw_gid)
        return home

    def _initialise(self) -> None:
        home = self._new_home()
        options = [f"--username={_USER}", f"--pwfile={home / 'password'}", "--auth=scram-sha-256", "--no-sync"]
        options += ["--encoding=UTF8", "--no-locale", f"--pgdata={home / 'data'}"]
        # The password is random, so stretching it adds nothing, and each login would cost a debug build dearly.
        options += ["--set=scram_iterations=1"]
        self._make_files("initdb", *options)

    def _make_files(self, program: str, *options: str) -> None:
        self.daemon.start([POSTGRES / "bin" / program, *options], self._environment(), self._owner)
        if self.daemon.wait(timeout=120) != 0:
            raise DevError(f"{program} failed; see {self.daemon.log}")

    def _disown_lock(self) -> None:
        """PostgreSQL takes a killed server for a live one until it is reaped, which in a container may be never.

        It knows a lock that names its own parent to be stale, and still checks that no old backend is left.
        """
        lock = self._home / "data" / "postmaster.pid"
        if lock.exists() and self.daemon.pid is None:
            lock.write_text("\n".join([str(os.getpid()), *lock.read_text().split("\n")[1:]]))

    def _environment(self) -> dict[str, str]:
        return {**local_environment(), "LC_ALL": "C"}

    def _client(self, program: str, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        login = {"PGHOST": "127.0.0.1", "PGPORT": str(self.port), "PGUSER": _USER, "PGPASSWORD": self._password}
        env = {**self._environment(), **login, "PGDATABASE": "postgres", "PGCONNECT_TIMEOUT": "10"}
        return subprocess.run(
            [POSTGRES / "bin" / program, *arguments], env=env, input=stdin, capture_output=True, text=True
        )

    def _output(self, program: str, *arguments: str, stdin: str = "") -> str:
        done = self._client(program, *arguments, stdin=stdin)
        if done.returncode != 0:
            raise DevError(f"{program} failed: {done.stderr.strip()}")
        return done.stdout


@contextmanager
def throwaway() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="meshwright-postgres-") as directory:
        server = Postgres(Path(directory), free_port(), secrets.token_hex(), ["fsync=off", "max_connections=300"])
        try:
            server.start()
            yield server
        finally:
            server.destroy()
