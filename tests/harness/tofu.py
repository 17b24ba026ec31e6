"""OpenTofu with its AWS and Google providers, pointed at one account of the sandbox."""

import json
import subprocess

from devtools.daemon import local_environment
from devtools.paths import TOFU
from harness.waiting import PATIENCE


class Tofu:
    """A configuration names its providers by their full source, such as `registry.terraform.io/hashicorp/aws`."""

    def __init__(self, directory, cloud, configuration):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "main.tf").write_text(configuration)
        settings = directory / "tofurc"
        settings.write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{TOFU / "plugins"}" }}\n}}\n')
        sandbox = cloud.env["SANDBOX_URL"]
        self._directory = directory
        self._env = {
            **local_environment(),
            **cloud.env,
            "TF_CLI_CONFIG_FILE": str(settings),
            "GOOGLE_OAUTH_ACCESS_TOKEN": cloud.google.token,
            "GOOGLE_CONTAINER_CUSTOM_ENDPOINT": f"{sandbox}/v1/",
            "GOOGLE_COMPUTE_CUSTOM_ENDPOINT": f"{sandbox}/compute/v1/",
            # The Google provider also asks Google who it is. This way the question ends at the sandbox, unanswered.
            "HTTPS_PROXY": sandbox,
        }
        self.run("init")

    def start(self, *arguments):
        command = [TOFU / "bin" / "tofu", *arguments, "-no-color"]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self._directory, env=self._env, **options)

    def run(self, *arguments):
        with self.start(*arguments) as process:
            try:
                output, _ = process.communicate(timeout=PATIENCE)
            finally:
                process.kill()
        assert process.returncode == 0, f"tofu {' '.join(arguments)} exited {process.returncode}:\n{output}"
        return output

    def apply(self):
        """Gives the outputs."""
        self.run("apply", "-auto-approve")
        state = json.loads((self._directory / "terraform.tfstate").read_text())
        return {name: output["value"] for name, output in state["outputs"].items()}
