"""Small pictures of media, for tables and reports."""

import base64
import io
from contextlib import suppress
from typing import Any

from evalbench._util.media import Media, with_8_bits


def thumbnail(media: Media, pixels: int) -> dict[str, Any]:
    """What stands in for it on a page. Only an image file has a picture, since a page loads nothing from elsewhere."""
    if media.url:
        return {"media": str(media), "name": media.url.partition("?")[0][:200]}
    data = media.data
    entry = {"media": str(media), "name": f"{media.mime_type}, {max(len(data) / 1000, 1):,.0f} kB"}
    picture = _shrink(data, pixels) if media.kind == "image" else None
    return entry | {"picture": picture} if picture else entry


def _shrink(data: bytes, pixels: int) -> str | None:
    from PIL import Image, ImageOps

    with suppress(OSError, ValueError, Image.DecompressionBombError):
        image = Image.open(io.BytesIO(data))
        small = io.BytesIO()
        image.draft(None, (pixels, pixels))
        (upright := with_8_bits(ImageOps.exif_transpose(image))).thumbnail((pixels, pixels))
        upright.convert("RGBA").save(small, "WEBP", quality=70)
        return f"data:image/webp;base64,{base64.b64encode(small.getvalue()).decode()}"
    return None
