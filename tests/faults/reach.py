"""Which kinds of resource and which of their operations exist, and which of them a run has reached.

Both are sets of texts such as `aws/vpc create`. Every kind has the operation `look`.
"""

import re

from devtools.cargo import packages

LOG_FILTER = "warn,meshwright=info,meshwright_engine::converge=debug,meshwright_engine::mutation=debug"

_LOGGED = re.compile(r'about to (?:observe|act) kind="(.+?)"(?: operation=(Create|Update|Delete)\b)?')
_IMPLEMENTATION = re.compile(r"^impl\b[^\n]* ResourceKind for .*? Resource for .*?^}", re.DOTALL | re.MULTILINE)


def implemented():
    """Read from the providers' source, as a kind that nothing uses shows nowhere else."""
    found = set()
    sources = [path for package in packages() for path in (package / "src").rglob("*.rs")]
    for path in (it for it in sources if "tests" not in it.name and it.parent.name != "tests"):
        for source in _IMPLEMENTATION.findall(path.read_text()):
            kind = re.search(r'Traits::new\(\s*"(.+?)"', source)
            assert kind, f"{path} has a kind of resource whose name cannot be read"
            found |= {f"{kind[1]} {each}" for each in ("look", *re.findall(r"fn (create|update|delete)\(", source))}
    return found


def logged(log):
    return {f"{kind} {operation.lower() or 'look'}" for kind, operation in _LOGGED.findall(log)}


def kinds(operations):
    return {each.split()[0] for each in operations}
