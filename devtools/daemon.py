"""Background processes that outlive the command that started them, known by their pid files."""

import os
import pwd
import signal
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from devtools.paths import ROOT, search_path
from devtools.shell import DevError

# Variables that could point a process at a real cloud, cluster or database.
_FOREIGN = ("AWS_", "GOOGLE_", "CLOUDSDK_", "GCE_", "KUBE", "HELM_", "MESHWRIGHT_", "DATABASE_URL", "PG")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def local_environment() -> dict[str, str]:
    """Our environment with the pinned tools, and without the user's credentials and proxies."""
    kept = {name: value for name, value in os.environ.items() if not name.upper().startswith(_FOREIGN + _PROXIES)}
    return {**kept, "PATH": search_path(), "AWS_EC2_METADATA_DISABLED": "true"}


def free_port() -> int:
    """For a server that sets SO_REUSEADDR. For the next minute, Linux picks the port for nobody else."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        # The side that closes first stays in TIME_WAIT.
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


def fetch(url: str, token: str | None = None) -> bytes:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    with _DIRECT.open(request, timeout=30) as response:
        return bytes(response.read())


def answers(url: str) -> bool:
    try:
        fetch(url)
    except OSError:
        return False
    return True


def tail(log: Path, lines: int = 30) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:]) if log.exists() else ""


class Daemon:
    """One process, with `NAME.pid` and `NAME.log` in a directory."""

    def __init__(self, directory: Path, name: str) -> None:
        self.name = name
        self.log = directory / f"{name}.log"
        self._pid_file = directory / f"{name}.pid"
        # Process ids are reused, so a pid counts as ours only together with its start time.
        self._birth_file = directory / f"{name}.birth"
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        """The process's id while it lives."""
        try:
            pid, birth = int(self._pid_file.read_text()), self._birth_file.read_text()
        except (FileNotFoundError, ValueError):
            return None
        return pid if _birth(pid) == birth else None

    def start(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str],
        user: pwd.struct_passwd | None = None,
        cwd: Path = ROOT,
    ) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                command,
                env=env,
                cwd="/" if user else cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                user=user.pw_uid if user else None,
                group=user.pw_gid if user else None,
                extra_groups=[] if user else None,
            )
        self._pid_file.write_text(f"{self._child.pid}\n")
        self._birth_file.write_text(_birth(self._child.pid) or "")

    def wait_until(self, ready: Callable[[], bool], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            if self.pid is None:
                raise DevError(f"{self.name} exited. The end of {self.log}:\n{tail(self.log)}")
            if time.monotonic() > deadline:
                raise DevError(f"{self.name} is not ready after {timeout} s. The end of {self.log}:\n{tail(self.log)}")
            time.sleep(0.05)

    def send(self, number: signal.Signals) -> None:
        """Signals the process alone, not its children."""
        if (pid := self.pid) is None:
            raise DevError(f"{self.name} is not running. The end of {self.log}:\n{tail(self.log)}")
        os.kill(pid, number)

    def wait(self, timeout: float = 30) -> int | None:
        """Waits for the process to end. Its exit status is known only to the object that started it."""
        deadline = time.monotonic() + timeout
        while self.pid is not None:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.name} still runs after {timeout} s")
            time.sleep(0.02)
        return self._child.wait() if self._child else None

    def stop(self, number: signal.Signals = signal.SIGTERM) -> None:
        """Asks the process to end, then kills whatever is left of its process group."""
        if (pid := self.pid) is not None:
            with suppress(ProcessLookupError, TimeoutError):
                os.kill(pid, number)
                os.kill(pid, signal.SIGCONT)
                self.wait()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            self.wait()
        self._pid_file.unlink(missing_ok=True)
        self._birth_file.unlink(missing_ok=True)


def _birth(pid: int) -> str | None:
    """When a process started, or None if it has ended."""
    if Path("/proc/self/stat").exists():
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            return None
        state, started = fields[0], fields[19]
    else:
        listed = subprocess.run(["ps", "-o", "stat=,lstart=", "-p", str(pid)], capture_output=True, text=True)
        state, _, started = listed.stdout.strip().partition(" ")
    return started.strip() if state and not state.startswith("Z") else None
