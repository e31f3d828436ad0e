"""The form that every result has: a banner with one sentence, and details that are folded away.

The styles are inline and translucent, so that they suit any theme and survive where style sheets are stripped.
"""

from collections.abc import Iterable
from html import escape
from typing import Literal

from evalbench._util.secrets import redact

Tone = Literal["better", "worse", "unclear", "warning", "neutral"]

_LOOKS = {
    "better": ("▲", "22,163,74"),
    "worse": ("▼", "239,68,68"),
    "unclear": ("≈", "128,128,128"),
    "warning": ("⚠", "217,119,6"),
    "neutral": ("●", "59,130,246"),
}


def result_html(parts: Iterable[str]) -> str:
    """The classes keep MathJax from reading "$5 and $6" as a formula."""
    style = "max-width:70em;line-height:1.45"
    return redact(f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>')


def banner_html(tone: Tone, sentence: str, detail: str = "") -> str:
    symbol, colour = _LOOKS[tone]
    style = (
        f"display:flex;gap:9px;margin:0 0 6px;padding:8px 12px;border-left:3px solid rgb({colour});border-radius:4px;"
        f"background-color:rgba({colour},0.09);overflow-wrap:anywhere"
    )
    mark = f'<span style="color:rgb({colour})">{symbol}</span>'
    return f'<div style="{style}">{mark}<div><strong>{escape(sentence)}</strong><div>{escape(detail)}</div></div></div>'


def folded_html(title: str, body: str) -> str:
    """`body` is HTML."""
    summary = f'<summary style="cursor:pointer;display:list-item">{escape(title)}</summary>'
    return f'<details style="margin-top:6px">{summary}<div style="overflow-x:auto;padding:4px 0">{body}</div></details>'
