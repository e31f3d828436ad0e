"""Details of trials that no store holds: those of a Parquet file, or of an experiment that is being deleted."""

import os
import pickle
import threading
import weakref
from collections.abc import Callable
from functools import cached_property
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO, Any

from evalbench._util.media import Media, map_media
from evalbench.store.details import Allowance
from evalbench.types.results import Results
from evalbench.types.trial import Details, Trial


def detach(results: Results) -> None:
    """Makes the results independent of their store."""
    spool = Spool()
    results.cases.rows = map_media(results.cases.rows, spool.loaded)
    for trial in results.trials:
        if not isinstance(trial.source, Details):
            spool.take(trial)


class Spool:
    """Details that do not fit in memory go to a temporary file. Each media file stays in memory, once."""

    def __init__(self) -> None:
        self._room, self._lock = Allowance(), threading.Lock()
        self._media: dict[str, bytes] = {}
        self._latest: tuple[int, Details] = -1, Details()
        self._source = self._read

    def take(self, trial: Trial) -> None:
        _Pickler(buffer := BytesIO(), self.loaded).dump(trial.details)
        if not self._room.admits(buffer.tell()):
            with self._lock:
                trial.source, trial.source_key = self._source, self._file.seek(0, os.SEEK_END)
                self._file.write(buffer.getbuffer())
        elif not isinstance(trial.source, Details):
            trial.source = _Unpickler(BytesIO(buffer.getvalue()), self._media).load()

    def loaded(self, media: Media) -> Media:
        if media.digest not in self._media:
            self._media[media.digest] = media.data
        return media.reading(self._media[media.digest])

    def _read(self, offset: int) -> Details:
        with self._lock:
            if self._latest[0] != offset:
                self._file.seek(offset)
                self._latest = offset, _Unpickler(self._file, self._media).load()
            return self._latest[1]

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


class _Pickler(pickle.Pickler):
    def __init__(self, file: IO[bytes], keep: Callable[[Media], object]) -> None:
        super().__init__(file)
        self._keep = keep

    def persistent_id(self, value: Any) -> Any:
        if type(value) is not Media:
            return None
        self._keep(value)
        return value.digest, value.mime_type, value.url, value.is_pil


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], media: dict[str, bytes]) -> None:
        super().__init__(file)
        self._media = media

    def persistent_load(self, parts: Any) -> Media:
        digest, mime_type, url, is_pil = parts
        return Media.restore(digest, mime_type, url, is_pil, self._media[digest])
