"""Telling a model's reasoning from its answer, where both came as one text."""

import re

_TAGS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _TAGS))})")
# A tag in quotes or backticks is being talked about.
_BARE_CLOSING = re.compile(r"""(?<![`"'])</think>|</think>(?![`"'])""")


def split_reasoning(text: str) -> tuple[str | None, str]:
    """The reasoning, if there is any, and the answer. Reasoning that is never closed leaves no answer."""
    thoughts, position = [], 0
    while opening := _OPENING.match(text, position):
        closing = _TAGS[opening[1]]
        end = text.find(closing, opening.end())
        thoughts.append(text[opening.end() : end if end >= 0 else None].strip())
        position = end + len(closing) if end >= 0 else len(text)
    if not thoughts and "</think>" in text and (bare := _BARE_CLOSING.search(text)):
        # Chat templates often put the opening tag in the prompt.
        before, tag, inside = text[: bare.start()].partition("<think>")
        if before.count("```") % 2 == 0:
            return (inside if tag else before).strip(), ((before if tag else "") + text[bare.end() :]).strip()
    return ("\n\n".join(filter(None, thoughts)), text[position:].strip()) if thoughts else (None, text)
