"""Images, PDFs and sounds as values."""

import base64
import hashlib
import io
import mimetypes
import os
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from evalbench.errors import UsageError

SOURCE_BYTES = "_evalbench_source"
"""The attribute of a PIL image that holds the file which it was decoded from."""
_SENDABLE_IMAGES = ("image/png", "image/jpeg", "image/webp", "image/gif")
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")
_SPELLINGS = {"audio/x-wav": "audio/wav", "audio/x-flac": "audio/flac"}
# So that the messages of many trials share one copy of the bytes.
_in_memory: "WeakValueDictionary[str, Media]" = WeakValueDictionary()


class Media:
    """An image, a PDF or a sound, for a cell of the data, a message or an output.

        data["page"] = data["path"].map(eb.Media)
        eb.Prompt("What is the total on this invoice? {{ page }}", model="openai/gpt-6-luna")

    In a prompt or a judge's state it is sent as an attachment, and tables show a thumbnail. It is saved once, however
    many trials use it. A PIL image, as in a Hugging Face image column, needs no wrapping.

    Args:
        source: A path, the file's bytes, or a URL. A file is read at once. A URL is passed on to the provider, and
            evalbench never fetches it.
        mime_type: The type of a URL whose extension does not show it, such as `application/pdf`. By default, such a URL
            is treated as an image.

    Attributes:
        mime_type: Such as `image/png`.
        url: The address, if it was given as one.
        digest: A hash of the content.
    """

    __slots__ = ("__weakref__", "_source", "digest", "is_pil", "mime_type", "url")

    def __init__(self, source: "str | os.PathLike[str] | bytes | Media | Any", mime_type: str | None = None) -> None:
        self.mime_type: str
        self.url: str | None = None
        self.is_pil = is_pil_image(source)
        self._source: bytes | Callable[[], bytes] = b""
        if isinstance(source, Media):
            mime_type = mime_type or source.mime_type
            source = source.url or source.data
        elif isinstance(source, dict) and source.keys() == {"bytes", "path"}:  # A Hugging Face cell, undecoded.
            source = source["bytes"] or source["path"]
        if isinstance(source, str) and source.startswith(("http://", "https://")):
            self.url = source
            self.digest = _digest(source)
            self.mime_type = mime_type or mimetypes.guess_type(urlsplit(source).path)[0] or "image/*"
            return
        self._source = data = _encode_image(source) if self.is_pil else _read(source)
        self.mime_type = _mime_type(data, source)
        self.digest = _digest(data)
        _in_memory[self.digest] = self

    @classmethod
    def restore(cls, digest: str, mime_type: str, url: str | None, is_pil: bool, source: Any) -> "Media":
        """One that was saved. `source` is its bytes, or a function that reads them when they are needed."""
        media = cls.__new__(cls)
        media.digest = digest
        media.mime_type = mime_type
        media.url = url
        media.is_pil = is_pil
        media._source = source
        return media

    def reading(self, source: "bytes | Callable[[], bytes]") -> "Media":
        """The same, with its bytes kept elsewhere."""
        return Media.restore(self.digest, self.mime_type, self.url, self.is_pil, source)

    @property
    def data(self) -> bytes:
        """The file's bytes. They are empty for a URL."""
        return self._source if isinstance(self._source, bytes) else self._source()

    @property
    def kind(self) -> str:
        """`image`, `audio` or `pdf`."""
        return "pdf" if self.mime_type == "application/pdf" else self.mime_type.partition("/")[0]

    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    def as_url(self) -> str:
        """Its address, or else a `data:` URL."""
        return self.url or f"data:{self.mime_type};base64,{self.base64()}"

    def to_pil(self) -> Any:
        """The image, turned upright if the file says so."""
        image = _upright(data := self.data)
        setattr(image, SOURCE_BYTES, data)
        return image

    def sendable(self) -> "Media":
        """An image in a format that providers do not take, such as TIFF, as a PNG."""
        if self.url or self.kind != "image" or self.mime_type in _SENDABLE_IMAGES:
            return self
        try:
            return Media(with_8_bits(self.to_pil()).copy())  # A copy does not know its file.
        except OSError:
            return self  # Such as HEIC, which PIL cannot read and some providers can.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Media) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __reduce__(self) -> tuple[Any, ...]:
        return Media.restore, (self.digest, self.mime_type, self.url, self.is_pil, self.data)

    def __repr__(self) -> str:
        return f"<{self.mime_type} {self.digest[:12]}>"

    __str__ = __repr__


def is_pil_image(value: object) -> bool:
    return type(value).__module__.startswith("PIL.") and hasattr(value, "getbands")


def with_8_bits(image: Any) -> Any:
    """PIL would clip deeper pixels at 255, so they are stretched to fit. Floats from 0 to 1 keep that scale."""
    if image.mode == "F" or image.mode.startswith("I"):
        import numpy as np
        from PIL import Image

        pixels = np.nan_to_num(np.asarray(image, float))
        low = min(pixels.min(), 0)
        high = max(pixels.max(), 1)
        return Image.fromarray(((pixels - low) * 255 / (high - low)).astype(np.uint8))
    return image if image.mode in _PNG_MODES else image.convert("RGB")


def map_media(value: Any, change: Callable[[Media], Any]) -> Any:
    """A copy of the dicts, lists and tuples in `value`, with `change` applied to each `Media`."""
    if isinstance(value, dict):
        changed = copy(value)  # Not every kind of dict can be built from another.
        for key, item in value.items():
            changed[key] = map_media(item, change)
        return changed
    if type(value) in (list, tuple):
        return type(value)(map_media(item, change) for item in value)
    return change(value) if type(value) is Media else value


def media_in(url: str, mime_type: str | None = None) -> Media:
    """What a message on the wire refers to. It is only recorded, so it is not checked, and no file is read."""
    head, _, encoded = url.partition(";base64,")
    if url.startswith("data:") and encoded:
        with suppress(ValueError):
            digest = _digest(data := base64.b64decode(encoded))
            return _in_memory.setdefault(digest, Media.restore(digest, head.removeprefix("data:"), None, False, data))
    return Media.restore(_digest(url), mime_type or "image/*", url, False, b"")


def _digest(content: bytes | str) -> str:
    """Of a file's bytes, or of a URL. The store's rows and cases' ids depend on it."""
    return hashlib.sha256(content if isinstance(content, bytes) else ascii(content).encode()).hexdigest()[:32]


def _read(source: Any) -> bytes:
    if isinstance(source, bytes | bytearray):
        return bytes(source)
    if isinstance(source, str) and source.startswith("data:"):
        return media_in(source).data
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"Media takes a path, bytes or a URL, not {type(source).__name__}.")
    try:
        return Path(source).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {Path(source).absolute()}: {error.strerror}.") from None


def _mime_type(data: bytes, source: Any) -> str:
    """By the content, since providers refuse a PNG that calls itself a JPEG."""
    import filetype

    found = str(filetype.guess_mime(data))
    if not found.startswith(("image/", "audio/", "application/pdf")):
        name = os.fspath(source)[:200] if isinstance(source, str | os.PathLike) else "This"
        raise UsageError(f"{name} is not an image, a PDF or a sound. It starts with {data[:40]!r}.")
    return _SPELLINGS.get(found, found)


def _upright(data: bytes) -> Any:
    from PIL import ExifTags, Image, ImageOps

    image = Image.open(io.BytesIO(data))
    return image if image.getexif().get(ExifTags.Base.Orientation, 1) == 1 else ImageOps.exif_transpose(image)


def _encode_image(image: Any) -> bytes:
    """The file that it came from if its pixels are still the same, since a photo as a PNG is many times larger."""
    with suppress(OSError, AttributeError, ValueError, UsageError):
        opened = getattr(image, "fp", None)
        data: bytes = getattr(image, SOURCE_BYTES, None) or (
            opened.getvalue() if isinstance(opened, io.BytesIO) else Path(image.filename).read_bytes()
        )
        original = _upright(data)
        is_same = all(getattr(original, name) == getattr(image, name) for name in ("mode", "size"))
        if is_same and (original.getpalette(), original.tobytes()) == (image.getpalette(), image.tobytes()):
            _mime_type(data, None)  # PIL reads more formats than can be told by their content.
            return data
    needs_tiff = image.mode in ("F", "CMYK") or image.mode.startswith("I")
    (image if needs_tiff else with_8_bits(image)).copy().save(buffer := io.BytesIO(), "TIFF" if needs_tiff else "PNG")
    return buffer.getvalue()
