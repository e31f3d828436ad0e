"""Saving, finding and reopening experiments."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from evalbench._util.codec import decode, encode
from evalbench._util.collector import collecting_seldom
from evalbench._util.names import suggest
from evalbench._util.secrets import without_keys
from evalbench.errors import NotFound, ResumeError, StoreError
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.store.documents import Document
from evalbench.store.labels import attach_labels
from evalbench.store.writer import Writer, encode_trial
from evalbench.types.messages import Usage
from evalbench.types.results import Case, Payer, Results, ScorerInfo
from evalbench.types.trial import Details, Trial

_IMPORTED = " (imported)"
_CONFLICT = "This came from a file that conflicts with the store's own copy, so it was saved beside that."


class Listing(NamedTuple):
    """`overview` saves opening the experiment to list it. Any change to the experiment clears it."""

    id: str
    name: str
    overview: Document | None


class Experiments:
    def __init__(self, database: Database) -> None:
        self.database = database

    def listings(self) -> list[Listing]:
        """Newest first."""
        overview = "iif(json_valid(overview), overview, NULL)"  # A damaged one is worked out again.
        rows = self.database.execute(f"SELECT id, name, {overview} FROM experiments ORDER BY created DESC, key DESC")
        return [Listing(id, name, overview and decode(overview)) for id, name, overview in rows]

    def save_overview(self, id: str, overview: Document) -> None:
        self.database.write("UPDATE experiments SET overview = ? WHERE id = ?", [encode(overview), id])

    def find(self, name_or_id: str | None, since: str = "") -> str | None:
        """The id of that experiment, of the latest with that name, or, given `None`, of the latest of all."""
        rows = self.database.execute(
            "SELECT id FROM experiments WHERE (?1 IS NULL OR ?1 IN (id, name)) AND created >= ?2 "
            "ORDER BY id = ?1 DESC, created DESC, key DESC LIMIT 1",
            [name_or_id, since],
        )
        return rows[0][0] if rows else None

    def require(self, name_or_id: str | None) -> str:
        if (found := self.find(name_or_id)) is not None:
            return found
        names = dict.fromkeys(listing.name for listing in self.listings())
        if name_or_id is None or not names:
            raise NotFound(f"No experiment has been saved in {self.database.path.parent} yet.")
        raise NotFound(f"No saved experiment has the name or id {name_or_id!r}. {suggest(name_or_id, names)}")

    def load(self, id: str) -> Results:
        """With the trials' scores and counts. Their outputs and spans are read when they are first asked for."""
        return self.open(id).load()

    def open(self, id: str) -> "SavedExperiment":
        rows = self.database.execute("SELECT key FROM experiments WHERE id = ?", [id])
        if not rows:
            raise NotFound(f"Experiment {id} is no longer in {self.database.path.parent}.")
        return SavedExperiment(self.database, id, rows[0][0])

    def add(self, results: Results) -> "SavedExperiment":
        with self.database.transaction() as connection:
            return SavedExperiment(self.database, results.id, Writer.create(connection, results).key)

    def take_in(self, results: Results) -> "SavedExperiment":
        """Save results from a file. If they and the store's experiment of that id went separate ways, both are kept."""
        with self.database.transaction():
            while self.find(results.id) == results.id:
                if (saved := self.open(results.id)).merge(results):
                    return saved
                # Under another name, so that it never takes the place of the store's own as the latest.
                results = replace(
                    results,
                    id=hashlib.sha256(results.id.encode()).hexdigest()[:12],
                    name=f"{results.name.removesuffix(_IMPORTED)}{_IMPORTED}",
                    notes=[*dict.fromkeys([*results.notes, _CONFLICT])],
                )
            return self.add(results)

    def delete(self, id: str) -> None:
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM experiments WHERE id = ?", [id])
            connection.execute("DELETE FROM contents WHERE hash NOT IN (SELECT hash FROM content_uses)")
            connection.execute("DELETE FROM labels WHERE experiment_name NOT IN (SELECT name FROM experiments)")


class SavedExperiment:
    """One experiment in the store. It holds none of its state, so two of these cannot undo each other."""

    def __init__(self, database: Database, id: str, key: int) -> None:
        self.database, self.id, self.key = database, id, key
        self._look_up = documents.resolver(self._content)

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        with self.database.transaction() as connection:
            yield Writer(connection, self.key)

    def lock(self, jobs: Iterable[str]) -> ExitStack:
        """Keeps any other run from paying for the same work. The system frees the locks of a process that dies."""
        from filelock import FileLock, Timeout

        with ExitStack() as held:
            for job in jobs:
                path = self.database.path.with_name(f".{self.key}-{hashlib.sha256(job.encode()).hexdigest()[:12]}.lock")
                try:
                    held.enter_context(FileLock(path, blocking=False, thread_local=False))
                except Timeout:
                    raise ResumeError(
                        f"Another run is working on {job} of experiment {self.id}. Wait for it to end, or stop it."
                    ) from None
                held.callback(_remove, path)
            return held.pop_all()

    def load(self) -> Results:
        with self._reading(), collecting_seldom(), self.database.transaction(write=False):
            [(header,)] = self._rows("SELECT header FROM experiments WHERE key = ?", required=True)
            cases = self._rows(
                "SELECT id, data FROM cases WHERE experiment = ? AND position NOT NULL ORDER BY position"
            )
            scorers = self._rows("SELECT definition FROM scorers WHERE experiment = ? ORDER BY position")
            results = documents.load_header(
                decode(header),
                [id for id, _ in cases],
                [decode(data, self._look_up) for _, data in cases],
                [documents.load_scorer(decode(scorer)) for (scorer,) in scorers],
            )
            self._load_trials(results)
            self.load_scores(results, results.scorers)
            results.spent = self.payments()
            attach_labels(self.database, self.key, results)
        return results

    def load_scores(self, results: Results, scorers: Sequence[ScorerInfo]) -> None:
        """Gives each trial what these versions of the scorers made of it, in place of any other version's."""
        trials = {trial.row: trial for trial in results.trials if trial.row}
        versions = {scorer.name: scorer.version for scorer in scorers}
        for trial in trials.values():
            trial.scored = {name: result for name, result in trial.scored.items() if name not in versions}
        read = lru_cache(maxsize=1024)(lambda text: documents.load_result(decode(text)))
        with self.database.transaction(write=False) as connection:
            sql = "SELECT trial, scorer, version, result FROM scores WHERE experiment = ?"
            for row, scorer, version, result in connection.execute(sql, [self.key]):
                if row in trials and versions.get(scorer) == version:
                    trials[row].scored[scorer] = read(result)

    def merge(self, other: Results) -> bool:
        """Add the trials, scores and labels that another copy has and the store lacks, unless the two conflict."""
        if not _fits_into(other, ours := self.load()):
            return False
        cases, known = {id: at for at, id in enumerate(ours.cases.ids)}, {one.name: one for one in ours.scorers}
        matched: list[tuple[Trial, Trial]] = []
        with self.writing() as writer:
            for theirs in other.trials:
                case = cases[id := other.cases.ids[theirs.case]]
                trial = ours.trials[ours.position(case, theirs.variant, theirs.repeat)]
                if theirs.finished and (not trial.finished or _is_retry_of(theirs, trial)):
                    writer.add_trials([encode_trial(trial := replace(theirs, case=case, scored={}), id)])
                if trial.started == theirs.started:
                    matched.append((trial, theirs))
            writer.save_scorers([scorer for scorer in other.scorers if scorer.name not in known])
            for scorer in other.scorers:
                lacking = (
                    trial
                    for trial, theirs in matched
                    if scorer.name in theirs.scored and scorer.name not in trial.scored
                )
                given = {trial.row: theirs.scored for trial, theirs in matched}
                writer.import_scores(ours, scorer, [replace(trial, scored=given[trial.row]) for trial in lacking])
                if scorer.is_labels:  # Nothing says which of two labels is the later, so both are kept.
                    name = scorer.name + _IMPORTED
                    disputed = [
                        replace(trial, scored={name: label})
                        for trial, theirs in matched
                        if (label := theirs.scored.get(scorer.name)) and scorer.name in trial.scored
                        if all(
                            label.scores != trial.scored[own].scores
                            for own in {scorer.name, name} & trial.scored.keys()
                        )
                    ]
                    writer.import_scores(ours, replace(scorer, name=name), disputed)
        return True

    def payments(self) -> dict[Payer, Usage]:
        rows = self._rows("SELECT role, name, model, usage FROM payments WHERE experiment = ?")
        return documents.load_payments([[*payer, decode(usage)] for *payer, usage in rows])

    def removed_cases(self) -> dict[str, Case]:
        rows = self._rows("SELECT id, data FROM cases WHERE experiment = ? AND position IS NULL ORDER BY rowid")
        return {id: decode(data, self._look_up) for id, data in rows}

    def _load_trials(self, results: Results) -> None:
        cases, read_details = {id: position for position, id in enumerate(results.cases.ids)}, self._details
        variants = set(results.variant_names)  # One that was removed keeps its trials, as a case does.
        for row, variant, case_id, repeat, *columns, summary in self._rows(
            "SELECT id, variant, case_id, repeat, status, started, ended, latency, error, summary FROM trials "
            "WHERE experiment = ? ORDER BY id"
        ):
            if case_id in cases and variant in variants:
                trial = results.trials[results.position(cases[case_id], variant, repeat)]
                trial.status, trial.started, trial.ended, trial.latency, trial.error = columns
                if summary or trial.row:
                    documents.load_summary(trial, decode(summary or "{}"))
                trial.row, trial.source = row, read_details

    def _details(self, row: int) -> Details:
        with self._reading():
            sql = "SELECT output, details FROM trials WHERE experiment = ? AND id = ?"
            [(output, details)] = self._rows(sql, row, required=True)
            return documents.load_details(
                decode(output, self._look_up), decode(details, self._look_up) if details else {}
            )

    def _content(self, reference: str) -> Any:
        [(value,)] = self.database.execute("SELECT value FROM contents WHERE hash = ?", [reference])
        return value

    def _rows(self, sql: str, *parameters: object, required: bool = False) -> list[Any]:
        rows = self.database.execute(sql, [self.key, *parameters])
        if required and not rows:
            raise NotFound(f"Experiment {self.id} has been deleted from {self.database.path.parent}.")
        return rows

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, KeyError, IndexError, AttributeError) as error:
            raise StoreError(f"Experiment {self.id} in {self.database.path} is damaged: {error!r}") from error


def _fits_into(other: Results, ours: Results) -> bool:
    """Whether `ours` has a place for all of `other`, and nothing else in that place."""
    cases, variants = {id: at for at, id in enumerate(ours.cases.ids)}, {one.name: one for one in ours.variants}
    versions = {one.name: one.version for one in ours.scorers}

    def has_case(id: str, row: Case) -> bool:
        own = ours.cases.rows[cases[id]] if id in cases else None
        return own is not None and encode(without_keys({name: own.get(name) for name in row})) == encode(row)

    def has_place_for(theirs: Trial) -> bool:
        own = ours.trials[ours.position(cases[other.cases.ids[theirs.case]], theirs.variant, theirs.repeat)]
        return (
            not (own.finished and theirs.finished)
            or own.started == theirs.started
            or _is_retry_of(own, theirs)
            or _is_retry_of(theirs, own)
        )

    return (
        other.repeats <= ours.repeats
        and all(
            one.name in variants and variants[one.name].folded_fingerprint == one.folded_fingerprint
            for one in other.variants
        )
        and all(versions.get(one.name, one.version) == one.version for one in other.scorers)
        and all(map(has_case, other.cases.ids, other.cases.rows))
        and all(map(has_place_for, other.trials))
    )


def _is_retry_of(later: Trial, earlier: Trial) -> bool:
    return earlier.status == "failed" and len(later.earlier_errors) > len(earlier.earlier_errors)


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is open.
        lock.unlink()
