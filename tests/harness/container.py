"""Runs the real binary as a container of docker/Dockerfile would, where there is no container engine.

It gets the image's and the container's variables and arguments, and no others. Two things differ: its mounts lie in a
directory of the test, with every mention of them changed to match, and it listens on a free port of loopback.
"""

import json
import re
import shlex
import ssl
from dataclasses import dataclass

import httpx

from devtools.daemon import Daemon, free_port, local_environment
from devtools.paths import ROOT
from harness.api import Api


class Image:
    """The instructions of the Dockerfile's last stage."""

    def __init__(self):
        self.dockerfile = (ROOT / "docker" / "Dockerfile").read_text()
        stage = self.dockerfile.replace("\\\n", " ").rpartition("\nFROM ")[2]
        said = dict(re.findall(r"^(USER|ENV|ENTRYPOINT|CMD) (.*)", stage, re.MULTILINE))
        self.user = said["USER"]
        self.env = dict(pair.split("=", 1) for pair in shlex.split(said["ENV"]))
        self.entrypoint, self.arguments = json.loads(said["ENTRYPOINT"]), json.loads(said["CMD"])


@dataclass
class Mount:
    path: str
    files: dict
    writable: bool


class Container:
    def __init__(self, binary, directory, name, arguments, env, mounts):
        image = Image()
        assert image.entrypoint == ["tini", "--", "meshwright"]
        env = image.env | env
        host, _, port = env["MESHWRIGHT_LISTEN"].rpartition(":")
        assert host == "0.0.0.0", "nothing outside the container could reach it"
        assert any(it.writable and f"{env['MESHWRIGHT_DATA_DIR']}/".startswith(f"{it.path}/") for it in mounts)
        self.port, self._address = int(port), f"127.0.0.1:{free_port()}"
        self.root = directory / name
        self._mount(mounts)
        self._command = [binary, *map(self._moved, arguments or image.arguments)]
        self._env = {name: self._moved(value) for name, value in env.items()} | {
            "MESHWRIGHT_LISTEN": self._address,
            "PATH": local_environment()["PATH"],
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.daemon = Daemon(directory, name)

    def __enter__(self):
        self.daemon.start(self._command, self._env, cwd=self.root)
        return self

    def __exit__(self, *_):
        self.daemon.stop()

    def api(self, scheme="http", token=None, ca_pem=None):
        trusted = {"verify": ssl.create_default_context(cadata=ca_pem)} if ca_pem else {}
        return Api(f"{scheme}://{self._address}", token, **trusted)

    def wait_until_it_answers(self, api, path):
        def answers():
            try:
                return api.get(path).status_code == 200
            except httpx.ConnectError as error:
                if "refused" not in str(error):
                    raise
                return False

        self.daemon.wait_until(answers)

    def _mount(self, mounts):
        for mount in mounts:
            directory = self.root / mount.path.lstrip("/")
            directory.mkdir(parents=True)
            for name, text in mount.files.items():
                (directory / name).write_text(self._moved(text))
                (directory / name).chmod(0o440)

    def _moved(self, text):
        """Mounted or not, so that no mistake in a manifest leads to this machine's own files."""
        return re.sub(r"""(?:^|(?<=[="']))(?=/(?:etc|var/lib|run)/)""", str(self.root), text)
