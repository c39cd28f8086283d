"""Streams one reply with each official SDK, and prints its text, tool, arguments, cached tokens and output tokens."""

import json
import sys
from typing import Any

import anthropic
import botocore.session
import openai
from google import genai

URL = sys.argv[1]
MESSAGES: Any = [{"role": "user", "content": "Hi"}]


def messages() -> list[Any]:
    client = anthropic.Anthropic(base_url=URL, api_key="dummy")
    with client.messages.stream(model="m", max_tokens=9, messages=MESSAGES) as stream:
        reply: Any = stream.get_final_message()
    _, text, call = reply.content
    return [text.text, call.name, call.input, reply.usage.cache_read_input_tokens, reply.usage.output_tokens]


def responses() -> list[Any]:
    with openai.OpenAI(base_url=f"{URL}/v1", api_key="dummy").responses.stream(model="m", input="Hi") as stream:
        reply: Any = stream.get_final_response()
    call, usage = reply.output[-1], reply.usage
    cached = usage.input_tokens_details.cached_tokens
    return [reply.output_text, call.name, json.loads(call.arguments), cached, usage.output_tokens]


def chat() -> list[Any]:
    client = openai.OpenAI(base_url=f"{URL}/v1", api_key="dummy")
    with client.chat.completions.stream(model="m", messages=MESSAGES) as stream:
        reply: Any = stream.get_final_completion()
    message, usage = reply.choices[0].message, reply.usage
    call, cached = message.tool_calls[0].function, usage.prompt_tokens_details.cached_tokens
    return [message.content, call.name, json.loads(call.arguments), cached, usage.completion_tokens]


def gemini() -> list[Any]:
    client = genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": URL, "api_version": "v1beta"})
    chunks: list[Any] = list(client.models.generate_content_stream(model="m", contents="Hi"))
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    call, usage = next(part.function_call for part in parts if part.function_call), chunks[-1].usage_metadata
    text = "".join(part.text or "" for part in parts)
    return [text, call.name, call.args, usage.cached_content_token_count, usage.candidates_token_count]


def converse() -> list[Any]:
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    client = botocore.session.get_session().create_client("bedrock-runtime", "us-east-1", endpoint_url=URL, **keys)
    events = list(
        client.converse_stream(modelId="m", messages=[{"role": "user", "content": [{"text": "Hi"}]}])["stream"]
    )
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    call = next(event["contentBlockStart"]["start"]["toolUse"] for event in events if "contentBlockStart" in event)
    text = "".join(delta.get("text", "") for delta in deltas)
    arguments = json.loads("".join(delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta))
    usage = events[-1]["metadata"]["usage"]
    return [text, call["name"], arguments, usage["cacheReadInputTokens"], usage["outputTokens"]]


print(json.dumps([messages(), responses(), chat(), gemini(), converse()]))
