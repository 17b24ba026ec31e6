"""Documents for tests, built from `examples/` so that the examples are tested too."""

import yaml

from devtools.paths import ROOT

EXAMPLES = ROOT / "examples"
_EXAMPLE_ACCOUNT = "111122223333"


def example(name, account=_EXAMPLE_ACCOUNT):
    """An example's documents, with its ARNs moved to `account`."""
    return list(yaml.safe_load_all((EXAMPLES / f"{name}.yaml").read_text().replace(_EXAMPLE_ACCOUNT, account)))


def merged(target, patch):
    """A JSON merge patch: maps merge, None removes and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def eks_cluster(name="shop", labels=None, **spec):
    """The cluster of eks-istio.yaml, with `spec` merged over its own."""
    return merged(example("eks-istio")[0], {"metadata": {"name": name, "labels": labels}, "spec": spec})


def mesh(name="shop", member="shop", **spec):
    """The mesh of eks-istio.yaml on the cluster `member`, with `spec` merged over its own."""
    document = example("eks-istio")[1]
    document["spec"]["members"] = {member: document["spec"]["members"]["shop"]}
    return merged(document, {"metadata": {"name": name}, "spec": spec})


def small_gke_cluster(name="shop", version="1.35", pool=None, **settings):
    pools = {"main": {"machineType": "e2-standard-4", "sizePerZone": {"min": 1, "max": 3}, **(pool or {})}}
    spec = {
        "version": version,
        "gke": {"project": "example-project", "location": "europe-west1", "nodePools": pools, **settings},
    }
    return {"apiVersion": "meshwright/v1", "kind": "Cluster", "metadata": {"name": name}, "spec": spec}


def write(path, *documents):
    path.write_text(yaml.safe_dump_all(documents))
    return path


def document(kind, name, spec, **metadata):
    return {"apiVersion": "meshwright/v1", "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def team(name, **guardrails):
    return document("Team", name, {"guardrails": guardrails})


def gke_template(name, **spec):
    """A template of one small cluster, whose parameters are `nodes`, `ttl` and `note`."""
    pool = {"sizePerZone": {"min": 1, "max": "${params.nodes}"}}
    cluster = small_gke_cluster("${instance.name}", pool=pool, location="europe-west1-b")
    cluster = merged(
        cluster, {"metadata": {"annotations": {"note": "${params.note}"}}, "spec": {"ttl": "${params.ttl}"}}
    )
    parameters = {
        "nodes": {"type": "integer", "default": 2},
        "ttl": {"type": "string", "default": "1h"},
        "note": {"type": "string", "default": "none"},
    }
    return document("Template", name, {"parameters": parameters, "documents": [cluster], **spec})
