"""A text file as a string."""

from pathlib import Path

from evalbench.errors import DataError


def read_text(path: Path, encoding: str | None) -> str:
    try:
        text = path.read_bytes().decode(encoding or "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{path.name} is not {encoding or 'UTF-8'} text (line {line}). Save it as UTF-8, or name its "
            "encoding, as in encoding='cp1252' or encoding='utf-16'."
        ) from None
    except LookupError:
        raise DataError(f"There is no encoding {encoding!r}. Usual ones are 'cp1252' and 'utf-16'.") from None
    if text.lstrip().startswith("```"):
        raise DataError(f"{path.name} starts with a Markdown code fence (```). Delete the fence's two lines.")
    return text
