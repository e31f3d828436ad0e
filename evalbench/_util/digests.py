"""Digests, which stand in for text that must be told apart but not kept."""

import hashlib
import re

_DIGEST = re.compile(r"#[0-9a-f]{16}")
_PRESETS_IN_A_REPR = re.compile(r"(extra_(?:headers|query|body)(?:=|': )|functools\.partial\()(.*)(?=\))")


def digest(text: str) -> str:
    """Tells texts apart without telling what they are. A digest stands for itself."""
    return text if _DIGEST.fullmatch(text) else f"#{hashlib.sha256(ascii(text).encode()).hexdigest()[:16]}"


def without_presets(source: str) -> str:
    """A task's or scorer's source with a digest in place of the arguments and request settings that were preset."""
    if "\n" not in source:
        return _PRESETS_IN_A_REPR.sub(lambda found: found[1] + digest(found[2]), source)
    code, comment, presets = source.partition("\n# with ")  # Comments in a function are indented.
    return code + comment + digest(presets) if comment else source


def without_dict_keys(fingerprint: dict[str, str]) -> dict[str, str]:
    """A part that is an item of a dict has its key in its name, and a key can be data."""
    return {digest(name) if re.search("\\[['\"]", name) else name: part for name, part in fingerprint.items()}
