"""The reasoning that some models write before their reply."""

import re
from typing import Any

_OPENS, _CLOSES = (re.compile(rf"<{slash}(?:think|thinking|thought|reasoning)>", re.I) for slash in (r"", "/"))


def without_thinking(output: Any) -> Any:
    """A chat template may supply the opening tag, and a reply that was cut off lacks the closing one."""
    if not isinstance(output, str) or output.lstrip().startswith("{"):
        return output
    reply = _OPENS.split(_CLOSES.split(output)[-1], 1)[0]
    return reply if reply.strip() else _OPENS.split(output, 1)[0] if _OPENS.search(output) else ""
