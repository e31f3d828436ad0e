"""Messages as LangSmith's own integrations write them: OpenAI's chat format, with blocks for reasoning."""

from dataclasses import replace
from typing import Any

from evalbench.core.messages import Media, Message, Reasoning, Text, ToolCall, ToolResult
from evalbench.models.protocols.chat import write_tool_call, write_tool_result


def chat_messages(message: Message) -> list[dict[str, Any]]:
    """Each tool result is a message of its own."""
    results = [
        write_tool_result(one) | ({"status": "error"} if one.is_error else {}) for one in message.only(ToolResult)
    ]
    calls = [write_tool_call(replace(call, arguments=call.arguments or {})) for call in message.only(ToolCall)]
    blocks = [_block(part) for part in message.parts if isinstance(part, Text | Reasoning | Media)]
    if results and not blocks and not calls:
        return results
    content = message.text if all(block["type"] == "text" for block in blocks) else blocks
    return [*results, {"role": message.role, "content": content} | ({"tool_calls": calls} if calls else {})]


def _block(part: Text | Reasoning | Media) -> dict[str, Any]:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Reasoning):
        return {"type": "reasoning", "reasoning": part.text}
    if part.kind != "image" and not part.url:
        return {"type": "file", "file": {"file_data": part.as_url()}}
    return {"type": "image_url", "image_url": {"url": part.as_url()}}
