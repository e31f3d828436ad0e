"""Errors as text that is safe to save."""

import os
import traceback
from pathlib import Path

from evalbench._util.secrets import redact_error
from evalbench._util.values import printable, shorten

_LONGEST_ERROR = 2_000
_LONGEST_TRACEBACK = 20_000
_OUR_CODE = f"{Path(__file__).parents[1]}{os.sep}"


def describe(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).strip()
    if isinstance(error, SyntaxError):  # It would quote the line.
        text = f"{type(error).__name__}: {error}"
    # format_exception_only puts the module in front, which is noise in a table cell.
    text = text.removeprefix(f"{type(error).__module__}.")
    return printable(shorten(redact_error(text), _LONGEST_ERROR))


def format_traceback(error: BaseException) -> str | None:
    if error.__traceback__ is None:
        return getattr(error, "worker_traceback", None)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OUR_CODE)]
    return printable(redact_error("".join(report.format()))[-_LONGEST_TRACEBACK:])
