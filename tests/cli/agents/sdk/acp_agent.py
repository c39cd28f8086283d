"""An ACP agent on the official SDK. Told `wait`, it waits to be cancelled; otherwise it asks to write a file."""

import asyncio
from pathlib import Path
from typing import Any

import acp
from acp import schema


class Agent:
    def on_connect(self, client: Any) -> None:
        self.client = client
        self.cancelled = asyncio.Event()

    async def initialize(self, protocol_version: int, **_: Any) -> acp.InitializeResponse:
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd: str, **_: Any) -> acp.NewSessionResponse:
        self.folder = Path(cwd)
        return acp.NewSessionResponse(session_id="one")

    async def cancel(self, session_id: str, **_: Any) -> None:
        self.cancelled.set()

    async def update(self, **fields: Any) -> None:
        update = acp.SessionNotification.model_validate({"sessionId": "one", "update": fields}).update
        await self.client.session_update(session_id="one", update=update)

    async def say(self, text: str) -> None:
        await self.update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": text})

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> acp.PromptResponse:
        if prompt[0].text.endswith("wait"):
            await self.say("Waiting.\n")
            await self.cancelled.wait()
            await self.say("Cancelled.\n")
            return acp.PromptResponse(stop_reason="cancelled")
        name = "status.json" if prompt[0].text.endswith("status.json") else "file"
        await self.update(
            sessionUpdate="tool_call", toolCallId="1", title="write", kind="edit", rawInput={"path": name}
        )
        options = [schema.PermissionOption(option_id=it, name=it, kind=it) for it in ("reject_once", "allow_once")]
        call = schema.ToolCallUpdate(tool_call_id="1")
        answer = await self.client.request_permission(session_id=session_id, tool_call=call, options=options)
        allowed = answer.outcome.option_id == "allow_once"
        if allowed:
            (self.folder / name).write_text("written\n" if name == "file" else '{"outcome": "failed"}')
        await self.update(sessionUpdate="tool_call_update", toolCallId="1", status="completed" if allowed else "failed")
        await self.update(sessionUpdate="usage_update", used=1, size=9, cost={"amount": 0.25, "currency": "USD"})
        await self.say("Allowed." if allowed else "Denied.")
        return acp.PromptResponse(stop_reason="end_turn")


asyncio.run(acp.run_agent(Agent()))
