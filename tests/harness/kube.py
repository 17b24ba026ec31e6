"""kubectl and helm, pointed at one cluster."""

import json
import subprocess

import yaml

from devtools.daemon import local_environment
from devtools.shell import write_private
from harness.waiting import PATIENCE


class Kube:
    def __init__(self, directory, kubeconfig, env=None):
        self.config = yaml.safe_load(kubeconfig)
        write_private(directory / "kubeconfig", kubeconfig)
        self._env = {
            **local_environment(),
            **(env or {}),
            "KUBECONFIG": str(directory / "kubeconfig"),
            "KUBECACHEDIR": str(directory / "cache"),
        }

    @property
    def token(self):
        return self.config["users"][0]["user"]["token"]

    def attempt(self, *command, stdin=None):
        return subprocess.run(command, env=self._env, input=stdin, capture_output=True, text=True, timeout=PATIENCE)

    def run(self, *command, stdin=None):
        done = self.attempt(*command, stdin=stdin)
        assert done.returncode == 0, f"`{' '.join(command)}` failed: {done.stderr}"
        return done.stdout

    def kubectl(self, *arguments):
        return json.loads(self.run("kubectl", *arguments, "--output=json"))

    def helm(self, *arguments):
        return json.loads(self.run("helm", *arguments, "--output=json"))

    def get(self, kind, name, namespace="default"):
        return self.kubectl("get", kind, name, "--namespace", namespace)

    def releases(self):
        return {release["name"]: release for release in self.helm("list", "--all-namespaces")}

    def values(self, release, namespace):
        return self.helm("get", "values", release, "--namespace", namespace)

    def can(self, verb, resource, namespace="default"):
        done = self.attempt("kubectl", "auth", "can-i", verb, resource, "--namespace", namespace)
        # An error must not pass for a refusal.
        assert done.stdout.startswith(("yes", "no")), f"kubectl auth can-i failed: {done.stderr}"
        return done.stdout.startswith("yes")
