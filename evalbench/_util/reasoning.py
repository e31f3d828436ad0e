"""Telling a model's reasoning from its answer, where both came as one text."""

import re

# Special tokens. A chat template may put the opening one in the prompt, so the closing one can come alone.
_TOKENS = {
    "<think>": "</think>",
    "<seed:think>": "</seed:think>",
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
}
_TAGS = {
    **_TOKENS,
    **{f"<{name}>": f"</{name}>" for name in ("thinking", "thought", "reasoning")},
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}


def _any_of(*tags: str) -> str:
    return f"(?ai:{'|'.join(map(re.escape, tags))})"


_OPENING = re.compile(rf"\s*({_any_of(*_TAGS)})")
_OPENING_TOKEN, _CLOSING_TOKEN = (re.compile(_any_of(*tags)) for tags in (_TOKENS, _TOKENS.values()))
# Only the last choice ends reasoning. The others step over the places where an answer speaks of a tag.
_LONE_CLOSING = re.compile(
    rf"""
      (?m: ^\ *+``` [\s\S]*? ^\ *+``` ) | `[^`\n]*`
    | (?: \A | [{{\[:,] ) \s*+ " (?: [^"\\\n] | \\. )*+ " (?= \s*+ (?: [,:}}\]] | \Z ) )     # A JSON string.
    | (?<! [\w.!?] ) ["'“‘(] {_CLOSING_TOKEN.pattern} ["'”’)]
    | [\w,:]\ {_CLOSING_TOKEN.pattern} (?= \ [a-z(] | \Z )                                # Within a sentence.
    | (?<= [ >] ) {_CLOSING_TOKEN.pattern} [.,;:!?] (?! \S )
    | (?P<end> {_CLOSING_TOKEN.pattern} )
    """,
    re.VERBOSE,
)
# gpt-oss, where a server dropped the special tokens and kept the channels' names. The second form was cut off.
_BARE_CHANNELS = re.compile(
    r"\s*+(?:analysis(.*)assistantfinal|(.*[.!?\n])assistantfinal|analysis([A-Z][a-z]*,? [a-z].*))", re.S
)
_AROUND_ANSWER = re.compile(r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE)\|>")


def split_reasoning(text: str) -> tuple[str | None, str]:
    """The reasoning, if there is any, and the answer. Reasoning that is never closed leaves no answer."""
    channels = _BARE_CHANNELS.match(text) if "assistantfinal" in text or text.startswith("analysis") else None
    if channels:
        return "".join(channels.groups("")).strip(), text[channels.end() :].strip()
    if not ("<" in text or "[" in text or "◁" in text):  # Many times faster than the search for a tag.
        return None, text
    thoughts = []
    position = 0
    before = ""
    while opening := _OPENING.match(text, position):
        closing = re.compile(_any_of(_TAGS[opening[1].lower()])).search(text, opening.end())
        end, position = closing.span() if closing else (len(text), len(text))
        thoughts.append(text[opening.end() : end].strip())
    marks = _LONE_CLOSING.finditer(text) if not thoughts and _CLOSING_TOKEN.search(text) else ()
    if lone := next((mark for mark in marks if mark["end"]), None):
        *lead, thought = _OPENING_TOKEN.split(text[: lone.start()], maxsplit=1)
        thoughts = [thought.strip()]
        position = lone.end()
        before = "".join(lead)
    if not thoughts:
        return None, text
    return "\n\n".join(filter(None, thoughts)), _AROUND_ANSWER.sub("", before + text[position:]).strip()
