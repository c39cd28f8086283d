"""Holds requests against the official SDKs' models. It reads a JSON list of [path, body], and prints what misfits."""

import json
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import botocore.session
import jsonschema
from anthropic.types import message_create_params
from botocore.validate import ParamValidator
from google.genai import types
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params
from pydantic import ConfigDict, TypeAdapter, ValidationError

PARAMS = {
    "/v1/messages": message_create_params.MessageCreateParamsStreaming,
    "/v1/responses": response_create_params.ResponseCreateParamsStreaming,
    "/v1/chat/completions": completion_create_params.CompletionCreateParamsStreaming,
}


@cache
def validator(path: str) -> Any:
    schema = TypeAdapter(list[PARAMS[path]], config=ConfigDict(arbitrary_types_allowed=True)).json_schema()
    # The SDKs' own types let any key pass, and the services do not.
    for definition in schema["$defs"].values():
        if "properties" in definition:
            definition.setdefault("additionalProperties", False)
    return jsonschema.Draft202012Validator(schema)


def misfits(path: str, body: Any) -> Iterator[str]:
    if path in PARAMS:
        for message in body.get("messages", []):
            # It is DeepSeek's addition, and goes only to a server that sent it.
            message.pop("reasoning_content", None)
        for item in body.get("input", []):
            if item.get("type") == "reasoning":
                # The SDK's type wants an id, which with `store: false` names nothing. Codex leaves it out too.
                item["id"] = "rs_1"
        for error in validator(path).iter_errors([body]):
            error = jsonschema.exceptions.best_match([error])
            yield f"{error.json_path}: {error.message}"
    elif path.startswith("/v1beta/"):
        parts = {"contents": list[types.Content], "systemInstruction": types.Content, "tools": list[types.Tool]}
        for key, value in body.items():
            try:
                TypeAdapter((parts | {"generationConfig": types.GenerationConfig})[key]).validate_python(value)
            except ValidationError as error:
                yield str(error)
    else:
        operation = (
            botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("ConverseStream")
        )
        report = ParamValidator().validate(body | {"modelId": path.split("/")[2]}, operation.input_shape)
        yield from report.generate_report().splitlines()


print(json.dumps([f"{path}: {misfit[-500:]}" for path, body in json.load(sys.stdin) for misfit in misfits(path, body)]))
