"""GKE's wire format, which is protobuf's JSON: defaults are left out, and enums may be numbers.

The discovery document lacks the numbers, so Google's own message classes do the translating.
"""

from functools import cache
from importlib import import_module
from typing import Any

from google.protobuf import json_format

from sandbox.cloud import Json
from sandbox.gcp.errors import invalid


@cache
def _message_class(name: str) -> Any:
    # It takes over a second to import, and many runs never call GKE.
    return getattr(import_module("google.cloud.container_v1.types"), name).pb()


def read(message: str, body: Json) -> Json:
    """The request with its enums as names, and without the fields that have their default."""
    try:
        return json_format.MessageToDict(json_format.ParseDict(body, _message_class(message)()))
    except json_format.ParseError as error:
        raise invalid(f"Invalid JSON payload received. {str(error).splitlines()[0]}") from error


def write(message: str, value: Json, numeric_enums: bool) -> Json:
    parsed = json_format.ParseDict(value, _message_class(message)())
    return json_format.MessageToDict(parsed, use_integers_for_enums=numeric_enums)
