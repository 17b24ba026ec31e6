"""What `./dev package` asks of each binary that it has installed: the first steps of docs/installing.md."""

import json
import shutil
import subprocess

from devtools.daemon import Daemon, answers, free_port, local_environment
from devtools.paths import ROOT
from harness import specs
from harness.waiting import PATIENCE


def test_it_provisions_an_example_from_outside_the_checkout(binary, light_stack):
    home, address = light_stack.directory, f"127.0.0.1:{free_port()}"
    assert not binary.is_relative_to(ROOT)
    assert not home.is_relative_to(ROOT)
    shutil.copy(specs.EXAMPLES / "gke-private.yaml", home)
    user = local_environment() | {"HOME": str(home), "XDG_DATA_HOME": str(home), "MESHWRIGHT_URL": f"http://{address}"}
    reach = light_stack.cloud.env | {"DATABASE_URL": light_stack.postgres.url(light_stack.database)}

    def meshwright(*arguments):
        return subprocess.check_output([binary, *arguments], env=user, cwd=home, timeout=PATIENCE)

    service = Daemon(home, "service")
    pace = ["--poll-interval=500ms", "--settle-time=2s"]
    service.start([binary, "serve", "--listen", address, *pace], user | reach, cwd=home)
    try:
        service.wait_until(lambda: answers(f"http://{address}/readyz"))
        meshwright("apply", "-f", "gke-private.yaml")
        (cluster,) = json.loads(meshwright("get", "clusters", "-o", "json"))["items"]
        assert cluster["status"]["phase"] == "Ready"
        assert light_stack.cloud.inventory() != []
        meshwright("delete", "-f", "gke-private.yaml")
        assert light_stack.cloud.inventory() == []
    finally:
        service.stop()
