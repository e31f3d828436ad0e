"""Results that print whatever the output's encoding."""

import sys

_PLAIN = str.maketrans({"−": "-", "∞": "inf", "✓": "+", "✗": "x", "→": "->", "▲": "^", "▼": "v", "≥": ">=", "≤": "<="})


class Printable:
    """Windows writes redirected output as cp1252, which has no minus sign. `repr` keeps every character."""

    def __str__(self) -> str:
        text = repr(self)
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        try:
            text.encode(encoding)
        except UnicodeEncodeError:
            return text.translate(_PLAIN).encode(encoding, "replace").decode(encoding)
        return text
