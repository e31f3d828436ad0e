"""Runs that send every kind of request. They use only what the released version has, so that it can run them too."""

import base64
import hashlib
import json

import evalbench as eb
from tests.support.protocols import picture, reply

PDF = b"%PDF-1.4 nothing"
SOUND = b"RIFF\x24\x00\x00\x00WAVEfmt "
SHAPE = {"type": "object", "properties": {"b": {"type": "string"}, "a": {"type": "integer"}}, "required": ["b"]}
ANSWER = '{"b": "x", "answer": "yes", "reason": "so"}'


def respond(request):
    """Calls every tool once, and then answers."""
    if request.body.get("tools") and "call_0" not in json.dumps(request.body):
        return reply(request, "Let me see.", [("look", {"at": "café"}), ("fail", {})], reasoning="Hm.")
    return reply(request, ANSWER)


def digest(requests):
    """Of all that the cache's keys take from the requests. The order of keys counts, below the top level."""
    sent = [[request.path, sorted(request.body.items())] for request in requests]
    return hashlib.sha256(json.dumps(sent).encode()).hexdigest()[:16]


def look(at: str):
    """Look at something."""
    return {"seen": at, "photo": eb.Media(picture(2))}


def fail():
    """Never works."""
    raise ValueError("broken")


def runs(model):
    """By name: a case, a task and any scorers."""
    photo = eb.Media(picture())
    inline = f"data:image/bmp;base64,{base64.b64encode(picture(format='BMP')).decode()}"
    written = [
        {"content": [{"type": "text", "text": "Rules", "cache_control": {"type": "ephemeral"}}], "role": "system"},
        {
            "role": "user",
            "name": "ann",
            "content": [{"type": "image_url", "image_url": {"url": inline, "detail": "low"}}],
        },
        {"role": "assistant", "content": "<think>Hm.</think>A picture."},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{ }"}}],
        },
        {"role": "tool", "tool_call_id": "1", "content": "no", "is_error": True},
        {"role": "user", "content": ["And {{ q }}?"]},
    ]
    anthropic = [{"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": "https://a.test/b"}}]}]

    def prompt(template="{{ q }}", **settings):
        return eb.Prompt(template, model=model, **settings)

    def converse(q):
        messages = [{"role": "user", "content": [q, photo]}]
        tools = [{"type": "function", "function": {"name": "look"}}]
        messages.append(eb.chat(messages, model=model, tools=tools).message)
        messages += [{"role": "tool", "tool_call_id": f"call_{number}", "content": "done"} for number in range(2)]
        return eb.chat(messages, model=model, system="Be brief.")

    def simulate(agent):
        return eb.agents.simulate(agent, user="You want {{ q }}.", model=model, max_turns=2)

    return {
        "text": ({"q": "é\n"}, prompt(system="Be brief.", temperature=0, max_tokens=9)),
        "nothing": ({"q": ""}, prompt()),
        "schema": ({"q": {"b": 1.0, "a": [None]}}, prompt(schema=SHAPE, system="Be brief.")),
        "image": ({"q": photo}, prompt("Is {{ q }} {{ q }} a cat?")),
        "converted image": ({"q": eb.Media(picture(format="TIFF"))}, prompt()),
        "links": ({"q": [eb.Media("https://a.test/b.png"), eb.Media("https://a.test/c.pdf")]}, prompt()),
        "pdf": ({"q": eb.Media(PDF)}, prompt("Read {{ q }}")),
        "sound": ({"q": eb.Media(SOUND) if model.api == "chat" else "none"}, prompt("Hear {{ q }}")),
        "written messages": ({"q": photo}, prompt(written)),
        "anthropic blocks": ({"q": anthropic}, prompt()),
        "tools": ({"q": "Go"}, prompt(tools=[look, fail], tool_choice="required")),
        "chat": ({"q": "Go"}, converse),
        "lone media": ({"q": "Go"}, lambda: eb.chat([{"role": "user", "content": photo}], model=model)),
        "simulated user": ({"q": "tea"}, simulate(lambda messages: "")),
        "simulated tools": ({"q": "tea"}, simulate(prompt("{{ messages }}", tools=[look, fail]))),
        "history as text": ({"q": "tea"}, simulate(prompt("So far: {{ messages }}", tools=[look, fail]))),
        "judge": ({"q": "Go"}, lambda q: q, eb.scorers.rubric("Kind.", model=model)),
        "judged image": ({"q": photo}, lambda: "A cat", eb.scorers.rubric("Kind.", model=model)),
    }
