"""One module for each wire protocol. No provider's JSON is read or written anywhere else."""

from collections.abc import Iterable
from typing import Any

from evalbench.core.messages import Message
from evalbench.models.protocols import chat, messages, responses
from evalbench.models.protocols.base import WireProtocol

PROTOCOLS: dict[str, WireProtocol] = {"chat": chat, "responses": responses, "messages": messages}


def read_messages(items: Iterable[Any]) -> list[Message]:
    """A conversation in any of the protocols, as an agent or a log has it."""
    return [
        next((protocol for protocol in (responses, messages) if protocol.is_own(item)), chat).read_message(item)
        for item in items
        if isinstance(item, dict)
    ]
