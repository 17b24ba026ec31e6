"""Calls moto in this process, with parameters and answers as plain dictionaries."""

import json
from datetime import datetime
from functools import cache
from importlib import import_module
from typing import Any
from urllib.parse import urlencode

import moto.core.responses
from botocore.parsers import create_parser
from botocore.serialize import create_serializer
from moto.core.request import Request
from moto.core.utils import method_names_from_class
from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.models import AWSManagedPolicy, IAMBackend

from sandbox.aws.errors import AwsError, not_simulated
from sandbox.aws.model import Action
from sandbox.cloud import Json

# moto lists the methods of a handler class on every call, which costs more than most calls do.
vars(moto.core.responses)["method_names_from_class"] = cache(method_names_from_class)


@cache
def _managed_policies() -> dict[str, Json]:
    return {
        name: {
            "default_version_id": policy.get("DefaultVersionId"),
            "path": policy.get("Path"),
            "document": json.dumps(policy.get("Document")),
            "create_date": datetime.fromisoformat(policy["CreateDate"]),
            "update_date": datetime.fromisoformat(policy["UpdateDate"]),
        }
        for name, policy in json.loads(aws_managed_policies_data).items()
    }


def _managed_policies_of(iam: IAMBackend) -> list[AWSManagedPolicy]:
    place: Json = {"account_id": iam.account_id, "region": iam.region_name}
    return [AWSManagedPolicy(name, **place | settings) for name, settings in _managed_policies().items()]  # type: ignore[abstract]


# moto would parse all of AWS's policies for every account, and keep a copy of their text.
IAMBackend._init_aws_policies = _managed_policies_of  # type: ignore[method-assign, assignment]


def backend(package: str, account: str, region: str) -> Any:
    """moto's own state, for what no API call reveals cheaply."""
    return getattr(import_module(f"moto.{package}.models"), f"{package}_backends")[account][region]


def call(account: str, region: str, action: Action, params: Json) -> Json:
    service = action.service
    if service.moto_handler is None:
        raise not_simulated(str(action))
    protocol = "query" if action.prefix == "cloudwatch" else service.model.protocol
    sent = create_serializer(protocol, include_validation=False).serialize_to_request(params, action.model)
    body = urlencode(sent["body"]).encode() if isinstance(sent["body"], dict) else sent["body"]
    request = Request.from_primitives(
        sent["method"],
        # moto takes the region from the host name; nothing is dialled.
        f"https://{service.model.endpoint_prefix}.{region}.amazonaws.com{sent['url_path']}",
        {**sent["headers"], "x-moto-account-id": account},
        body,
    )
    handler = getattr(import_module(f"moto.{service.package}.responses"), service.moto_handler)
    try:
        status, headers, content = handler.dispatch(request)
    except NotImplementedError as error:
        raise not_simulated(f"{action} ({error})") from error

    received = {
        "status_code": int(status),
        "headers": headers,
        "body": content.encode() if isinstance(content, str) else content,
    }
    answer: Json = create_parser(protocol).parse(received, action.model.output_shape)
    if int(status) >= 300:
        raise AwsError(answer["Error"]["Code"], answer["Error"].get("Message") or "", int(status))
    answer.pop("ResponseMetadata", None)
    return answer
