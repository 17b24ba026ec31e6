"""`./dev demo`: provisions an example in the sandbox and says what to try next."""

import json
import os
import shlex
import subprocess
from pathlib import Path

from devtools import stack
from devtools.daemon import local_environment
from devtools.paths import BINARY, ROOT
from devtools.shell import DevError, say, write_private

DEFAULT_EXAMPLE = "cross-cloud"
_EXAMPLES = ROOT / "examples"


def demo(example: str) -> None:
    file = os.path.relpath(_find(example))
    env = {**local_environment(), **stack.up()}
    say(f"meshwright apply -f {file}")
    if subprocess.call([BINARY, "apply", "-f", file], env=env) != 0:
        raise DevError("the example did not come up. The logs are .dev/service.log and .dev/sandbox.log")

    clusters = json.loads(_ask(env, "get", "clusters", "-o", "json"))["items"]
    ready = [cluster["metadata"]["name"] for cluster in clusters if cluster["status"]["phase"] == "Ready"]
    stack.KUBECONFIGS.mkdir(exist_ok=True)
    for name in ready:
        write_private(stack.KUBECONFIGS / name, _ask(env, "kubeconfig", name, "--role", "admin"))
    _suggest(file, ready)
    print(f"The console is at {env['MESHWRIGHT_URL']}; sign in with $MESHWRIGHT_TOKEN.")


def _find(example: str) -> Path:
    for candidate in (Path(example), _EXAMPLES / example, _EXAMPLES / f"{example}.yaml"):
        if candidate.is_file():
            return candidate
    known = ", ".join(sorted(path.stem for path in _EXAMPLES.glob("*.yaml")))
    raise DevError(f"there is no example {example}. Give a file, or one of: {known}")


def _ask(env: dict[str, str], *arguments: str) -> str:
    done = subprocess.run([BINARY, *arguments], env=env, capture_output=True, text=True)
    if done.returncode != 0:
        raise DevError(f"`meshwright {shlex.join(arguments)}` failed: {done.stderr.strip()}")
    return done.stdout


def _suggest(file: str, clusters: list[str]) -> None:
    lines = [f"source {os.path.relpath(stack.ENV_FILE)}", "meshwright get clusters", "meshwright get meshes -o yaml"]
    for name in clusters:
        lines += ["", f"export KUBECONFIG={shlex.quote(str(stack.KUBECONFIGS / name))}"]
        lines += ["kubectl get nodes,pods,services -A", "helm list -A"]
    lines += [
        "",
        'curl "$SANDBOX_URL/sandbox/inventory"    # all that exists in the cloud',
        f"meshwright delete -f {shlex.quote(file)}    # and now none of it",
        "./dev down",
    ]
    print("\nReady. Try:\n")
    print("\n".join(f"  {line}".rstrip() for line in lines))
    print("\nA kubeconfig's token is short-lived; `meshwright kubeconfig NAME --role admin` prints a new one.")
