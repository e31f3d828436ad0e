"""Writing to one saved experiment. This is where each trial and score gets the hash of what it was given."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import numpy as np

from evalbench._util.arrays import Codes
from evalbench._util.codec import decode, encode, encode_redacted
from evalbench.core.cases import Cases
from evalbench.core.column import Column
from evalbench.core.given import case_hashes, score_hashes, scorer_reads, task_reads
from evalbench.core.messages import Usage
from evalbench.core.results import Payment, Results, ScorerInfo, default_name
from evalbench.core.trial import Trial
from evalbench.store import documents
from evalbench.store.documents import Contents
from evalbench.store.encoding import EncodedTrial, encode_result
from evalbench.store.reads import save_reads


class Writer:
    """The statements for one experiment, inside a transaction that the caller has opened.

    Where a method takes `results`, they must have come from the store, so that their cases are as they were saved.
    """

    def __init__(self, connection: sqlite3.Connection, key: int) -> None:
        self.connection = connection
        self.key = key

    @classmethod
    def create(cls, connection: sqlite3.Connection, results: Results) -> "Writer":
        """Saves a new experiment, without any trial."""
        label_scope = "" if results.name == default_name(results.variant_names) else results.name
        [(key,)] = connection.execute(
            "INSERT INTO experiments (id, name, created, header, label_scope) VALUES (?, ?, ?, '', ?) RETURNING key",
            [results.id, results.name, results.created, label_scope],
        )
        writer = cls(connection, key)
        writer.save_header(results)
        writer.save_cases(results.cases)
        writer.save_scorers(results.scorers)
        for payment in results.payments:
            writer.add_payment(payment)
        return writer

    def save_header(self, results: Results) -> None:
        without_draws = replace(results, draws=[], pair_draws=[])  # Those have their own table.
        header = encode_redacted(documents.dump_header(without_draws))
        self.connection.execute("UPDATE experiments SET header = ? WHERE key = ?", [header, self.key])
        self.mark_changed()

    def mark_changed(self) -> None:
        self.connection.execute("UPDATE experiments SET overview = NULL WHERE key = ?", [self.key])

    def save_cases(self, cases: Cases) -> None:
        """Writes the cases that are new, have changed or have moved. The experiment's others lose their position."""
        saved = self.connection.execute("SELECT id FROM cases WHERE experiment = ? AND position NOT NULL", [self.key])
        self.remove_cases({id for (id,) in saved}.difference(cases.ids))
        contents = Contents()

        def encoded(case: int) -> str:
            return encode_redacted({name: contents.shared(cells[case]) for name, cells in cases.values.items()})

        self.connection.executemany(
            "INSERT INTO cases VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET position = excluded.position, "
            "data = excluded.data WHERE position IS NOT excluded.position OR data != excluded.data",
            ((self.key, id, case, encoded(case)) for case, id in enumerate(cases.ids)),
        )
        self._add_contents(contents)

    def remove_cases(self, ids: Iterable[str]) -> None:
        removed = [(self.key, id) for id in ids]
        self.connection.executemany("UPDATE cases SET position = NULL WHERE experiment = ? AND id = ?", removed)

    def save_scorers(self, scorers: Sequence[ScorerInfo]) -> None:
        """Makes these the versions that count, in this order, after the experiment's others."""
        self.connection.executemany(
            "INSERT INTO scorers VALUES (?1, ?2, (SELECT count(*) FROM scorers WHERE experiment = ?1), ?3) "
            "ON CONFLICT DO UPDATE SET definition = excluded.definition",
            [(self.key, scorer.name, encode_redacted(asdict(scorer))) for scorer in scorers if not scorer.is_labels],
        )
        self.mark_changed()

    def put_scorers_first(self, names: Sequence[str]) -> None:
        saved = self.connection.execute("SELECT name FROM scorers WHERE experiment = ? ORDER BY position", [self.key])
        order = dict.fromkeys([*names, *(name for (name,) in saved)])
        self.connection.executemany(
            "UPDATE scorers SET position = ? WHERE experiment = ? AND name = ?",
            [(position, self.key, name) for position, name in enumerate(order)],
        )

    def add_trials(self, results: Results, encoded: Sequence[EncodedTrial]) -> list[int]:
        """Returns their rows."""
        last = self.connection.execute("SELECT seq FROM sqlite_sequence WHERE name = 'trials'").fetchone()
        first = last[0] + 1 if last else 1
        by_variant = defaultdict(list)
        for row, one in enumerate(encoded, first):
            by_variant[one.trial.variant].append((row, one))
            if one.contents:
                self._add_contents(one.contents)
        values = []
        ids = results.cases.ids
        for variant, own in by_variant.items():
            reads = task_reads(results.variant(variant), results.cases)
            reads_key = save_reads(self.connection, reads)
            hashes = case_hashes(results.cases, reads.columns, np.array([one.trial.case for _, one in own]))
            values += [
                (row, self.key, variant, ids[one.trial.case], one.trial.repeat, reads_key, given, *one.columns)
                for (row, one), given in zip(own, hashes.tolist(), strict=True)
            ]
        self.connection.executemany(f"INSERT INTO trials VALUES ({', '.join('?' * 15)})", sorted(values))
        return list(range(first, first + len(encoded)))

    def add_scores(self, results: Results, scorer: ScorerInfo, trials: Sequence[Trial], rows: Codes) -> None:
        """Each trial has its result from this scorer, and those that it was given. `rows` is by position."""
        reads = scorer_reads(scorer, results.cases)
        reads_key = save_reads(self.connection, reads)
        positions = np.array([results.position(one.case, one.variant, one.repeat) for one in trials], np.intp)
        others = {name: Column.of(trial.scored.get(name) for trial in trials) for name in reads.scorers}
        hashes = score_hashes(results, reads, positions, others).tolist()
        encoded = Column.of(trial.scored[scorer.name] for trial in trials).map(encode_result)
        self.connection.executemany(
            "INSERT OR REPLACE INTO scores VALUES (?, ?, ?, ?, ?, ?, ?)",
            [
                (self.key, scorer.name, scorer.version, row, reads_key, given, result)
                for row, given, result in zip(rows[positions].tolist(), hashes, encoded, strict=True)
            ],
        )
        self.mark_changed()

    def add_payment(self, payment: Payment) -> None:
        key = [self.key, payment.run, *payment.payer]
        usage = payment.usage
        sql = "SELECT usage FROM payments WHERE (experiment, run, role, name, model) = (?, ?, ?, ?, ?)"
        for (earlier,) in self.connection.execute(sql, key):
            usage = Usage(**decode(earlier)) + usage
        row = [*key, encode(documents.dump(usage))]
        self.connection.execute("INSERT OR REPLACE INTO payments VALUES (?, ?, ?, ?, ?, ?)", row)
        self.mark_changed()

    def remove_payments(self, run: str) -> None:
        self.connection.execute("DELETE FROM payments WHERE experiment = ? AND run = ?", [self.key, run])

    def _add_contents(self, contents: Contents) -> None:
        self.connection.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?)", contents.items())
        uses = [(self.key, reference) for reference in contents]
        self.connection.executemany("INSERT OR IGNORE INTO content_uses VALUES (?, ?)", uses)
