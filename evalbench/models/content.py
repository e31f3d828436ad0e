"""Text with media inside it, as the parts of a message."""

import re
import secrets
from typing import Any

from evalbench._util.media import Media, map_media
from evalbench.core.messages import Message
from evalbench.errors import UsageError

# Random, so that no text in the data can pose as a marker.
_MARK = f"@{secrets.token_hex(8)}@"
_MARKER = re.compile(f"{_MARK}([0-9a-f]+){_MARK}", re.IGNORECASE)


def sendable_media(media: Media) -> Media:
    """In a format that providers take."""
    if media.url and media.kind not in ("image", "pdf"):
        raise UsageError(f"No provider fetches a sound from a URL. Download {media.url} and give Media the file.")
    return media.sendable()


class InlineMedia:
    """Lets media pass through code that makes text, such as a template: as a marker first, and put back after."""

    def __init__(self) -> None:
        self._found: dict[str, Media] = {}

    def marked(self, value: Any) -> Any:
        return map_media(value, self._marker)

    def content(self, text: Any) -> Any:
        """For the content of a user's dict, which stays as it is if it has no marker."""
        if isinstance(text, list):
            return [part for item in text for part in self.parts(item)]
        return self.parts(text) if isinstance(text, str) and _MARKER.search(text) else text

    def parts(self, item: Any) -> list[Any]:
        """The pieces of a text, and the media that were marked between them."""
        text = item.get("text") if isinstance(item, dict) else item
        if not isinstance(text, str) or not _MARKER.search(text):
            return [item]
        pieces = enumerate(_MARKER.split(text))
        return [self._found[piece.lower()] if at % 2 else piece for at, piece in pieces if piece.strip()]

    def _marker(self, media: Media) -> str:
        self._found[media.digest] = media
        return f"{_MARK}{media.digest}{_MARK}"


def user_message(*content: str | Media) -> Message:
    return Message.of("user", *(sendable_media(item) if isinstance(item, Media) else item for item in content))
