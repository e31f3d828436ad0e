"""Text with media inside it, as the parts of a message."""

import re
import secrets
from typing import Any

from evalbench._util.media import Media, map_media

# Random, so that no text in the data can pose as a marker.
_MARK = f"@{secrets.token_hex(8)}@"
_MARKER = re.compile(f"{_MARK}([0-9a-f]+){_MARK}", re.IGNORECASE)


class InlineMedia:
    """Lets media pass through code that makes text, such as a template: as a marker first, and put back after."""

    def __init__(self) -> None:
        self._found: dict[str, Media] = {}

    def marked(self, value: Any) -> Any:
        return map_media(value, self._marker)

    def content(self, text: Any) -> Any:
        """The text as it is if it has no marker, and otherwise its parts in order."""
        if isinstance(text, list):
            return [part for item in text for part in self._parts(item)]
        return self._parts(text) if isinstance(text, str) and _MARKER.search(text) else text

    def _marker(self, media: Media) -> str:
        self._found[media.digest] = media
        return f"{_MARK}{media.digest}{_MARK}"

    def _parts(self, item: Any) -> list[Any]:
        text = item.get("text") if isinstance(item, dict) else item
        if not isinstance(text, str) or not _MARKER.search(text):
            return [item]
        pieces = enumerate(_MARKER.split(text))
        return [self._found[piece.lower()] if at % 2 else piece for at, piece in pieces if piece.strip()]
