"""Reading the OpenAPI document."""

import json

from devtools.paths import ROOT

# src/tests/routes/conventions.rs shows that this is the document that the service serves.
FILE = ROOT / "openapi" / "openapi.json"
DOCUMENT = json.loads(FILE.read_text())
SCHEMAS = DOCUMENT["components"]["schemas"]
OPERATIONS = {
    operation["operationId"]: {"method": method.upper(), "path": path, **operation}
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
}


def resolved(schema):
    return SCHEMAS[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def examples(holder):
    """Those of a parameter or a body: its own, or else its schema's."""
    return [holder["example"]] if "example" in holder else resolved(holder["schema"]).get("examples", [])
