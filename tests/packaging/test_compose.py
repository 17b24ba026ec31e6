"""The image and the compose file, as far as they can be checked without a container engine."""

import json
import re
import shutil
import subprocess
import tomllib
from contextlib import ExitStack
from urllib.parse import urlsplit

from devtools.daemon import free_port, local_environment
from devtools.paths import LINTERS, ROOT
from devtools.postgres import Postgres
from harness import specs
from harness.container import Container, Image, Mount


def compose_config(directory, **settings):
    """What Compose makes of the file, with these settings in docker/.env."""
    docker = shutil.copytree(ROOT / "docker", directory / "docker", ignore=shutil.ignore_patterns(".env"))
    (docker / ".env").write_text("".join(f"{name}='{value}'\n" for name, value in settings.items()))
    command = [LINTERS / "bin" / "docker-compose", "--file", docker / "compose.yaml", "config", "--format=json"]
    return subprocess.run(command, env={"PATH": local_environment()["PATH"]}, capture_output=True, text=True)


def test_the_image_is_not_root_and_has_the_rust_and_the_helm_that_are_tested():
    image = Image()
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", image.user), "Kubernetes can tell only from a number that it is not root"
    rust = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["rust-version"]
    assert f"FROM rust:{rust}-" in image.dockerfile
    helm = subprocess.check_output(["helm", "version", "--template={{.Version}}"], text=True)
    minor = re.match(r"v?(\d+\.\d+)", helm)[1]
    assert f"ARG HELM_VERSION={minor}." in image.dockerfile


def test_compose_refuses_to_start_without_a_password(tmp_path):
    done = compose_config(tmp_path)
    assert done.returncode != 0
    assert "set it in docker/.env" in done.stderr


def test_the_composed_service_provisions_and_keeps_its_secrets_in_its_volume(binary, light_stack):
    directory = light_stack.directory
    done = compose_config(directory, POSTGRES_PASSWORD="p@ss/w:rd#1", **light_stack.cloud.env)
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    service, login = services["meshwright"], services["postgres"]["environment"]
    assert service["build"] == {"context": str(directory), "dockerfile": "docker/Dockerfile"}
    assert not service.get("entrypoint")

    env = {name: value for name, value in service["environment"].items() if value is not None}
    database = urlsplit(env["DATABASE_URL"])
    assert (database.hostname, database.port, database.username) == ("postgres", None, login["POSTGRES_USER"])
    port = free_port()
    env["DATABASE_URL"] = env["DATABASE_URL"].replace("@postgres/", f"@127.0.0.1:{port}/")
    (volume,) = service["volumes"]
    mounts = [Mount(volume["target"], {}, writable=not volume.get("read_only"))]
    container = Container(binary, directory, "meshwright", service.get("command"), env, mounts)
    assert [(it["host_ip"], it["target"]) for it in service["ports"]] == [("127.0.0.1", container.port)]

    with ExitStack() as running:
        postgres = Postgres(directory, port, login["POSTGRES_PASSWORD"], ["fsync=off"])
        running.callback(postgres.destroy)
        postgres.start()
        # As PostgreSQL's image does.
        postgres.execute(f"CREATE DATABASE {login['POSTGRES_USER']}")
        with container:
            container.wait_until_it_answers(container.api(), "/readyz")
            api = container.api(token=(container.root / "var/lib/meshwright/admin-token").read_text().strip())
            api.provision(specs.small_gke_cluster())
        with container:
            container.wait_until_it_answers(api, "/readyz")
            assert api.read("/v1/clusters/shop")["status"]["phase"] == "Ready"
