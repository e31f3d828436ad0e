"""Every error that evalbench raises on purpose."""

import threading
import traceback

from evalbench._util.secrets import redact_error


class EvalbenchError(Exception):
    """The base class of evalbench's errors."""

    def __init__(self, *args: object) -> None:
        # A message can quote a server's reply, and a notebook saves what it shows.
        super().__init__(*(redact_error(arg) if isinstance(arg, str) else arg for arg in args))


class _Mistake(EvalbenchError):
    """Its message says it all."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the user's own lines, and none from inside a library."""
        own = (
            (frame, line)
            for frame, line in traceback.walk_tb(self.__traceback__)
            if not frame.f_globals.get("__name__", "").startswith(("evalbench.", "IPython.", "contextlib"))
        )
        lines = (f"line {frame.lineno}: {frame.line}" for frame in traceback.StackSummary.extract(own))
        return [*lines, f"\x1b[31m{type(self).__name__}\x1b[0m: {self}", *getattr(self, "__notes__", ())]


class UsageError(_Mistake, ValueError):
    """The arguments cannot work together. Raised before any task or model is called."""


class DataError(_Mistake, ValueError):
    """A file or table cannot be read as cases."""


class NotFound(_Mistake, LookupError):
    """No saved experiment, variant or score has that name."""


class ResumeError(_Mistake):
    """The saved outputs came from other data or another task, so they cannot be reused."""


class StoreError(EvalbenchError):
    """The store cannot be read or written."""


class ServiceError(EvalbenchError):
    """LangSmith refused a request, or could not be reached."""


class ClusterError(EvalbenchError):
    """The Dask cluster went away or could not run a function. It stops the run."""


class RepeatedFailure(EvalbenchError):
    """The first trials of a variant all raised from the same line, so the run stopped."""


class Redefined(_Mistake):
    """Something that a job's task or scorer uses was redefined while it ran, so the job stopped."""


class GateFailed(_Mistake, AssertionError):
    """An experiment did not meet the limits of `gate`."""


class ModelError(EvalbenchError):
    """One model call gave no usable answer."""

    reply: object = None
    """The JSON that came in place of an answer, if any. It may tell of tokens that are billed."""


class Rejected(ModelError):
    """The provider refused a request, and did not say whether that is about this one case."""


class SetupError(ModelError):
    """Every call to this model would fail: a bad key, no credit, an unknown name. It stops the run."""


class NotAtProvider(SetupError):
    """The provider does not know the model, the address or the batch that it was asked for."""


class Unavailable(ModelError):
    """A provider is down or throttling. The trial is left as a gap, and `resume=True` runs it again."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ServerError(Unavailable):
    """The server failed on a request. Some servers do so whenever a request has a setting that they do not support."""


class Throttled(Unavailable):
    """The provider asks for fewer calls."""


class Unreachable(Unavailable):
    """No connection could be made, or it broke."""


class CutOff(Unreachable):
    """The reply broke off after the request was sent, so the call may be billed."""


class AgentError(EvalbenchError):
    """An agent reported an error, or ended with something that is no answer. Its trial fails."""


class Stopped(BaseException):
    """Raised in place of a model call once the run is stopping.

    Like `KeyboardInterrupt`, it passes through a task's `except Exception`.
    """


class Deferred(Stopped):
    """Raised in place of a model call that is to go in a batch. Its trial is run again once the reply is there."""


class StopRequested(Exception):
    """Why a job ended, when the user stopped it. It is never raised."""


class Exiting(StopRequested):
    """Why a job ended, when Python did. Its batches go on."""


class StoppedInThread(Stopped, Exception):
    """`Stopped` on a thread that a task started. It is an `Exception`, because thread pools report only those."""


def without_traceback(interrupt: BaseException) -> BaseException:
    """For an interrupt that a notice has explained. A notebook would list the frames that it passed through."""
    vars(interrupt)["_render_traceback_"] = list
    return interrupt.with_traceback(None)


def stopped_here() -> Stopped:
    """The kind of `Stopped` that suits the calling thread."""
    is_ours = threading.current_thread().name.startswith("evalbench")
    return (Stopped if is_ours else StoppedInThread)("The run is stopping, so no new model call is made.")
