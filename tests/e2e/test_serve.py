"""Starting the service: migrations, the first token and the private PostgreSQL."""

import json
import os
import shutil
import signal
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from devtools.daemon import free_port
from harness import specs
from harness.api import Api
from harness.stack import new_key
from harness.waiting import eventually


def test_replicas_that_start_together_migrate_safely(stack):
    replicas = [stack.replica(role="api") for _ in range(4)]
    for replica in replicas:
        replica.launch()
    for replica in replicas:
        replica.wait_until_ready()
    job = replicas[0].api.submit(specs.eks_cluster())
    assert [replica.api.job(job)["name"] for replica in replicas] == ["shop"] * 4


def test_the_first_start_issues_a_token_and_a_key_and_later_ones_keep_them(stack, tmp_path):
    service = stack.serve(role="api", data_dir=tmp_path, admin_token=None, encryption_key=None)
    files = [tmp_path / "admin-token", tmp_path / "encryption-key"]
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600, 0o600]
    token, key = (file.read_text().strip() for file in files)

    assert service.stop() == 0
    service.start()
    assert [file.read_text().strip() for file in files] == [token, key]
    with Api(service.url, token) as admin:
        assert admin.items("/v1/clusters") == []
    dump = stack.postgres.dump(stack.database)
    for text in (dump, stack.logs()):
        assert token not in text
        assert key not in text
    assert token.encode().hex() not in dump


def test_replicas_that_share_a_new_data_directory_agree_on_its_secrets(stack, tmp_path):
    directory = tmp_path / "data"
    replicas = [stack.replica(role="api", data_dir=directory, admin_token=None, encryption_key=None) for _ in range(3)]
    for replica in replicas:
        replica.launch()
    for replica in replicas:
        replica.wait_until_ready()
    assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    for replica in replicas:
        with Api(replica.url, (directory / "admin-token").read_text().strip()) as admin:
            assert admin.items("/v1/clusters") == []


def test_a_key_other_than_the_databases_first_is_refused(stack, tmp_path):
    stack.serve(role="api").stop()
    other = new_key()
    for key in (other, None):
        assert "needs the encryption key" in stack.replica(encryption_key=key).refusal()
    assert other not in stack.logs()

    (tmp_path / "key").write_text(f"{stack.key}\n")
    stack.serve(role="api", encryption_key=None, encryption_key_file=tmp_path / "key")


def test_a_database_that_is_down_is_named_without_its_password(stack):
    address = f"127.0.0.1:{free_port()}"
    log = stack.replica({"DATABASE_URL": f"postgres://user:hunter2@{address}/db"}).refusal()
    assert address in log
    assert "refused" in log
    assert "hunter2" not in log


def test_a_worker_answers_only_for_operations_and_can_log_json(stack):
    worker = stack.serve(role="worker", log_format="json")
    assert worker.api.get("/healthz").status_code == 200
    assert worker.api.get("/v1/clusters").status_code == 404
    assert worker.stop() == 0
    assert any(worker.url in json.loads(line)["message"] for line in stack.logs().splitlines())


def postmasters(data_dir):
    """The PostgreSQL servers that run on files in, or linked from, this directory."""
    found = []
    for directory, _, files in os.walk(data_dir, followlinks=True):
        if "postmaster.pid" in files:
            with suppress(FileNotFoundError, psutil.NoSuchProcess):
                process = psutil.Process(int(Path(directory, "postmaster.pid").read_text().split()[0]))
                if process.name() == "postgres" and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
    return found


@pytest.fixture
def data_dir(tmp_path):
    """Lies where only its owner can go, as a directory in root's home does."""
    tmp_path.chmod(0o700)
    directory = tmp_path / "data"
    yield directory
    for server in postmasters(directory):
        server.terminate()
    eventually(lambda: not postmasters(directory), "the private PostgreSQL to end")
    for entry in directory.glob("*"):
        if entry.is_symlink() and entry.is_dir():
            shutil.rmtree(entry.resolve())


def test_without_a_database_it_runs_its_own(data_dir, stack):
    service = stack.serve({"DATABASE_URL": None}, role="api", data_dir=data_dir)
    job = service.api.submit(specs.eks_cluster())
    (server,) = postmasters(data_dir)
    assert server.uids().effective != 0
    assert server.net_connections("tcp") == []
    assert "already running" in stack.replica({"DATABASE_URL": None}, data_dir=data_dir).refusal()
    assert stat.S_IMODE(data_dir.parent.stat().st_mode) == 0o700

    service.kill()
    assert service.start().api.job(job)["name"] == "shop"
    assert service.stop() == 0
    eventually(lambda: not postmasters(data_dir), "the private PostgreSQL to end with the service", timeout=30)
    assert service.start().api.job(job)["name"] == "shop"


def test_a_kill_in_mid_initdb_leaves_nothing_in_the_way(data_dir, stack):
    service = stack.replica({"DATABASE_URL": None}, role="api", data_dir=data_dir)
    service.launch()
    initdb, *_ = eventually(lambda: service.children("initdb"), "initdb to start")
    # Or the service would see initdb end, and go on or exit before its own kill.
    service.daemon.send(signal.SIGSTOP)
    eventually(lambda: list(data_dir.glob("postgres/*/PG_VERSION")), "initdb to begin writing")
    os.killpg(initdb.pid, signal.SIGKILL)
    service.kill()
    assert service.start().api.items("/v1/clusters") == []
    assert service.stop() == 0


def test_the_service_ends_with_its_database_and_both_recover(data_dir, stack):
    service = stack.serve({"DATABASE_URL": None}, role="api", data_dir=data_dir)
    job = service.api.submit(specs.eks_cluster())
    (server,) = postmasters(data_dir)
    server.kill()
    assert service.daemon.wait() == 1

    # As after a reboot, the dead server's process id now belongs to another process of its user.
    pid_file = data_dir / "postgres" / "data" / "postmaster.pid"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=pid_file.stat().st_uid) as stranger:
        pid_file.write_text(pid_file.read_text().replace(str(server.pid), str(stranger.pid), 1))
        assert service.start().api.job(job)["name"] == "shop"
        assert service.stop() == 0
        assert stranger.poll() is None

    (data_dir / "postgres" / "data" / "PG_VERSION").write_text("99\n")
    assert "needs PostgreSQL 99" in service.refusal()


def test_no_second_server_starts_beside_one_that_cannot_be_reached(data_dir, stack):
    service = stack.serve({"DATABASE_URL": None}, role="api", data_dir=data_dir)
    servers = postmasters(data_dir)
    service.kill()
    sockets = (data_dir / "postgres" / "data" / "postmaster.pid").read_text().splitlines()[4]
    Path(sockets, ".s.PGSQL.5432").unlink()
    assert "still in use" in service.refusal()
    assert postmasters(data_dir) == servers


def test_a_bad_setting_stops_the_start_and_is_named(stack):
    service = stack.replica(encryption_key="too-short")
    service.launch()
    assert service.daemon.wait() != 0
    assert "encryption" in stack.logs().lower()
    assert "too-short" not in stack.logs()
