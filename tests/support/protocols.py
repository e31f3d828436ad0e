"""Replies in each of the three protocols, for what a small real model cannot be made to say."""

import io
import json
from random import Random

from PIL import Image

from tests.support.server import completion, tool_call

APIS = ["chat", "responses", "messages"]


def reply(request, text="", calls=(), reasoning=None, cut_off=False):
    """`calls` are pairs of a name and arguments. Of 100 input tokens, 60 are cache reads and 10 writes."""
    ids = [f"call_{number}" for number in range(len(calls))]
    details = {"cached_tokens": 60, "cache_write_tokens": 10}
    if request.path.endswith("/chat/completions"):
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": details}
        made = [tool_call(*call, id) for call, id in zip(calls, ids, strict=True)]
        reason = "length" if cut_off else "tool_calls" if calls else "stop"
        return completion(text, finish_reason=reason, usage=usage, reasoning_content=reasoning, tool_calls=made)
    if request.path.endswith("/responses"):
        thought = {
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": reasoning}],
            "encrypted_content": "sealed",
        }
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        made = [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
            for (name, arguments), id in zip(calls, ids, strict=True)
        ]
        return {
            "output": [*[thought] * bool(reasoning), *[said] * bool(text), *made],
            "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
            "usage": {"input_tokens": 100, "output_tokens": 20, "input_tokens_details": details},
        }
    made = [
        {"type": "tool_use", "id": id, "name": name, "input": given}
        for (name, given), id in zip(calls, ids, strict=True)
    ]
    thought = {"type": "thinking", "thinking": reasoning, "signature": "sealed"}
    return {
        "type": "message",
        "role": "assistant",
        "content": [*[thought] * bool(reasoning), *[{"type": "text", "text": text}] * bool(text), *made],
        "stop_reason": "max_tokens" if cut_off else "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": 30,
            "output_tokens": 20,
            "cache_read_input_tokens": 60,
            "cache_creation_input_tokens": 10,
        },
    }


def picture(seed=0, side=8, format="PNG"):
    """Noise, which does not compress: three bytes for each pixel."""
    buffer = io.BytesIO()
    Image.frombytes("RGB", (side, side), Random(seed).randbytes(3 * side**2)).save(buffer, format)
    return buffer.getvalue()
