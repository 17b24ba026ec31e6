"""Holds a test's edits against the schema, so that a new field cannot go untested unnoticed."""

import json
import subprocess


def fields_left_out(binary, name, *values):
    """The paths of the fields of the definition `name` that none of `values` has."""
    definitions = json.loads(subprocess.check_output([binary, "schema"]))["$defs"]
    return _left_out(definitions[name], definitions, values)


def _left_out(schema, definitions, values, path=""):
    if "$ref" in schema:
        return _left_out(definitions[schema["$ref"].rpartition("/")[2]], definitions, values, path)
    missing = {it for option in schema.get("oneOf", []) for it in _left_out(option, definitions, values, path)}
    for name, field in schema.get("properties", {}).items():
        given = [value[name] for value in values if name in value]
        missing |= _left_out(field, definitions, given, f"{path}{name}.") if given else {path + name}
    if isinstance(item := schema.get("items") or schema.get("additionalProperties"), dict):
        items = [it for value in values for it in (value.values() if isinstance(value, dict) else value)]
        missing |= _left_out(item, definitions, items, f"{path}*.")
    return missing
