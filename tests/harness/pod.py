"""What a kubelet would make of a pod's spec: its container's variables and files, from the cluster's own objects."""

import base64

from harness.container import Container, Mount


def container_of(pod, objects, binary, directory):
    """`objects` are the Secrets and ConfigMaps of the pod's namespace."""
    data = {(it["kind"], it["metadata"]["name"]): _decoded(it) for it in objects}
    (container,) = pod["spec"]["containers"]
    assert "command" not in container
    env = {}
    for source in container.get("envFrom", []):
        env |= data["Secret", source["secretRef"]["name"]]
    for variable in container["env"]:
        secret = variable.get("valueFrom", {}).get("secretKeyRef")
        env[variable["name"]] = data["Secret", secret["name"]][secret["key"]] if secret else variable["value"]
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    mounts = [
        Mount(it["mountPath"], _files(volumes[it["name"]], data), "emptyDir" in volumes[it["name"]])
        for it in container["volumeMounts"]
    ]
    return Container(binary, directory, pod["metadata"]["name"], container.get("args"), env, mounts)


def _decoded(stored):
    decode = (lambda value: base64.b64decode(value).decode()) if stored["kind"] == "Secret" else str
    return {key: decode(value) for key, value in stored.get("data", {}).items()}


def _files(volume, data):
    match volume:
        case {"emptyDir": _}:
            return {}
        case {"projected": {"sources": sources}}:
            return {path: text for source in sources for path, text in _files(source, data).items()}
        case {"secret": source}:
            held = data["Secret", source.get("secretName") or source["name"]]
        case {"configMap": source}:
            held = data["ConfigMap", source["name"]]
        case _:
            raise AssertionError(f"cannot mount {volume}")
    return {item["path"]: held[item["key"]] for item in source["items"]} if "items" in source else held
