"""Writing to one saved experiment."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

from evalbench._util.codec import decode, encode, encode_redacted, is_lossless, redacted
from evalbench._util.secrets import HIDDEN
from evalbench._util.sizes import abridged
from evalbench.store import documents
from evalbench.store.documents import Contents
from evalbench.store.scores import encode_result
from evalbench.types.messages import Usage
from evalbench.types.results import Cases, Payer, Results, ScorerInfo
from evalbench.types.spans import Span
from evalbench.types.trial import Details, Trial

MAX_TRIAL_BYTES = 32 * 2**20


class EncodedTrial(NamedTuple):
    trial: Trial
    columns: tuple[object, ...]
    contents: Contents | None
    size: int
    changed: Details | None
    """The details as they are saved, if that is without keys or what is too large."""
    is_lossless: bool


def encode_trial(trial: Trial, case_id: str) -> EncodedTrial:
    """A trial without its scorers' results, ready to save. Raises `ValueError` if it cannot be."""
    details, summary = trial.details, documents.dump_summary(trial)
    for kept in _ever_smaller(details):
        output, rest, contents = _encode_details(kept)
        if (size := len(output) + len(rest or "") + sum(map(len, (contents or {}).values()))) <= MAX_TRIAL_BYTES:
            break
    else:
        raise ValueError(f"it takes {size >> 20} MiB, and the limit is {MAX_TRIAL_BYTES >> 20}")
    own = (
        trial.status,
        trial.started,
        trial.ended,
        trial.latency,
        redacted(trial.error),
        encode_redacted(summary) if summary else None,
    )
    if any(isinstance(text, str) and HIDDEN in text for text in (output, rest, *(contents or {}).values())):
        look_up = documents.resolver((contents or Contents()).__getitem__)
        kept = documents.load_details(decode(output, look_up), decode(rest or "{}", look_up))
    columns = (trial.variant, case_id, trial.repeat, *own, output, rest)
    return EncodedTrial(trial, columns, contents, size, None if kept is details else kept, is_lossless(output))


def _encode_details(details: Details) -> tuple[str, str | None, Contents | None]:
    if type(details.output) is str and not (details.spans or details.traceback or details.reasoning):
        return encode_redacted(details.output), None, None
    contents = Contents()
    output = encode_redacted(details.output if type(details.output) is str else contents.shared(details.output))
    document = documents.dump_details(details, contents)
    return output, encode_redacted(document) if document else None, contents


def _ever_smaller(details: Details) -> Iterator[Details]:
    """Spans give way to the output, their largest values first."""
    yield details
    if spans := details.spans:
        for limit in (2_000_000, 200_000, 20_000, 2_000, 200):
            spans = [
                replace(one, input=abridged(one.input, limit), output=abridged(one.output, limit)) for one in spans
            ]
            yield replace(details, spans=spans)
        yield replace(details, spans=[Span("step", f"{len(spans):,} spans, too many to save")])


class Writer:
    """The statements for one experiment, inside a transaction that the caller has opened."""

    def __init__(self, connection: sqlite3.Connection, key: int) -> None:
        self._connection, self.key = connection, key

    @classmethod
    def create(cls, connection: sqlite3.Connection, results: Results) -> "Writer":
        """Save new results whole, with any labels that they hold."""
        [(key,)] = connection.execute(
            "INSERT INTO experiments (id, name, created, header) VALUES (?, ?, ?, '') RETURNING key",
            [results.id, results.name, results.created],
        )
        writer, ids = cls(connection, key), results.cases.ids
        writer.save_header(results)
        writer.save_cases(results.cases)
        writer.save_scorers(results.scorers)
        begun = [trial for trial in results.trials if trial.started is not None]
        for trial in begun:
            writer.add_trials([encoded := encode_trial(trial, ids[trial.case])])
            trial.source = encoded.changed or trial.source  # Its labels go by the output that is saved.
        for scorer in results.scorers:
            writer.import_scores(results, scorer, [trial for trial in begun if scorer.name in trial.scored])
        for payer, usage in results.spent.items():
            writer.add_payment(payer, usage)
        return writer

    def save_header(self, results: Results) -> None:
        header = encode_redacted(documents.dump_header(results))
        self._connection.execute("UPDATE experiments SET header = ? WHERE key = ?", [header, self.key])
        self.mark_changed()

    def mark_changed(self) -> None:
        self._connection.execute("UPDATE experiments SET overview = NULL WHERE key = ?", [self.key])

    def save_cases(self, cases: Cases) -> None:
        """Writes the cases that are new, have changed or have moved. The experiment's others lose their position."""
        saved = self._connection.execute("SELECT id FROM cases WHERE experiment = ? AND position NOT NULL", [self.key])
        self.remove_cases({id for (id,) in saved} - set(cases.ids))
        contents = Contents()
        self._connection.executemany(
            "INSERT INTO cases VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET position = excluded.position, "
            "data = excluded.data WHERE position IS NOT excluded.position OR data != excluded.data",
            ((self.key, cases.ids[at], at, encode_redacted(contents.shared(row))) for at, row in enumerate(cases.rows)),
        )
        self._add_contents(contents)

    def remove_cases(self, ids: Iterable[str]) -> None:
        removed = [(self.key, id) for id in ids]
        self._connection.executemany("UPDATE cases SET position = NULL WHERE experiment = ? AND id = ?", removed)

    def save_scorers(self, scorers: Sequence[ScorerInfo]) -> None:
        """Makes these the versions that count, in this order, after the experiment's others."""
        self._connection.executemany(
            "INSERT INTO scorers VALUES (?1, ?2, (SELECT count(*) FROM scorers WHERE experiment = ?1), ?3) "
            "ON CONFLICT DO UPDATE SET definition = excluded.definition",
            [(self.key, scorer.name, encode_redacted(asdict(scorer))) for scorer in scorers if not scorer.is_labels],
        )
        self.mark_changed()

    def put_scorers_first(self, names: Sequence[str]) -> None:
        saved = self._connection.execute("SELECT name FROM scorers WHERE experiment = ? ORDER BY position", [self.key])
        order = dict.fromkeys([*names, *(name for (name,) in saved)])
        self._connection.executemany(
            "UPDATE scorers SET position = ? WHERE experiment = ? AND name = ?",
            [(position, self.key, name) for position, name in enumerate(order)],
        )

    def add_trials(self, encoded: Iterable[EncodedTrial]) -> None:
        for trial, columns, contents, *_ in encoded:
            sql = "INSERT INTO trials VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            trial.row = self._connection.execute(sql, (self.key, *columns)).lastrowid or 0
            if contents:
                self._add_contents(contents)

    def add_scores(self, scored: Iterable[tuple[Trial, ScorerInfo, str]]) -> None:
        """Each with its encoded result."""
        self._connection.executemany(
            "INSERT OR REPLACE INTO scores VALUES (?, ?, ?, ?, ?)",
            [(self.key, trial.row, scorer.name, scorer.version, result) for trial, scorer, result in scored],
        )

    def import_scores(self, results: Results, scorer: ScorerInfo, trials: Sequence[Trial]) -> None:
        """Scores or labels that were given elsewhere."""
        if not scorer.is_labels:
            return self.add_scores((trial, scorer, encode_result(trial.scored[scorer.name])) for trial in trials)
        question = (results.name, scorer.name, scorer.source)
        self._connection.executemany(
            "INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (*question, results.cases.ids[trial.case], trial.output_hash, *label, self.key, trial.row)
                for trial in trials
                for result in [trial.scored[scorer.name]]
                for label in [(encode_result(result), result.is_random is not False)]
            ],
        )
        return None

    def delete_scores(self, case_ids: Collection[str], keeping: Collection[ScorerInfo]) -> None:
        """For cases whose data has changed: all their scores but those of these versions."""
        self._connection.execute(
            "DELETE FROM scores WHERE experiment = ?1 AND scorer || ' ' || version NOT IN (SELECT value FROM "
            "json_each(?2)) AND trial IN (SELECT id FROM trials WHERE experiment = ?1 AND case_id IN (SELECT value "
            "FROM json_each(?3)))",
            [self.key, encode([f"{one.name} {one.version}" for one in keeping]), encode(list(case_ids))],
        )

    def add_payment(self, payer: Payer, usage: Usage) -> None:
        where = "experiment = ? AND role = ? AND name = ? AND model = ?"
        for (earlier,) in self._connection.execute(f"SELECT usage FROM payments WHERE {where}", [self.key, *payer]):
            usage = Usage(**decode(earlier)) + usage
        row = [self.key, *payer, encode(documents.dump(usage))]
        self._connection.execute("INSERT OR REPLACE INTO payments VALUES (?, ?, ?, ?, ?)", row)
        self.mark_changed()

    def _add_contents(self, contents: Contents) -> None:
        self._connection.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?)", contents.items())
        uses = [(self.key, reference) for reference in contents]
        self._connection.executemany("INSERT OR IGNORE INTO content_uses VALUES (?, ?)", uses)
