"""Reading what format 2 saved. It removed what a change outdated, so all that it has holds for its cases."""

import json
import sqlite3
from contextlib import suppress
from itertools import permutations

import numpy as np

from evalbench.core.cases import Cases
from evalbench.core.given import Reads, case_hashes, label_reads, scorer_reads, task_reads
from evalbench.core.results import Results, default_name
from evalbench.errors import StoreError
from evalbench.store.database import DAMAGE, Database
from evalbench.store.documents import Document
from evalbench.store.experiments import Experiments, SavedExperiment
from evalbench.store.reads import save_reads

_SUMMARY = """iif(
    details LIKE '%"kind":"tool"%' AND json_valid(coalesce(summary, '{}')),
    json_set(coalesce(summary, '{}'), '$.calls_tools', json('true')),
    summary
)"""
_ABSENT = "no answer"
_UNCHANGED = ("cases", "scorers", "contents", "content_uses", "replies", "exports", "widgets")


def copy_store(database: Database, connection: sqlite3.Connection) -> None:
    """From the tables whose names start with `old_`."""
    nothing = save_reads(connection, Reads())
    statements = [
        "CREATE TEMP TABLE labelled_cases (experiment_name, case_id, reads, given, "
        "UNIQUE (experiment_name, case_id, reads, given))",
        "INSERT INTO experiments SELECT key, id, name, created, header, NULL, name FROM old_experiments",
        *(f"INSERT INTO {table} SELECT * FROM old_{table}" for table in _UNCHANGED),
        "INSERT INTO payments SELECT experiment, '', role, name, model, usage FROM old_payments",
        f"INSERT INTO trials SELECT id, experiment, variant, case_id, repeat, {nothing}, 0, status, started, ended, "
        f"latency, error, {_SUMMARY}, output, details FROM old_trials",
        f"INSERT INTO scores SELECT experiment, scorer, version, trial, {nothing}, 0, result FROM old_scores",
        "UPDATE scores SET result = with_absent_answers(result) "
        f"WHERE json_valid(result) AND result LIKE '%{_ABSENT}%'",
    ]
    connection.create_function("with_absent_answers", 1, _encoded_with_absent_answers)
    for statement in statements:
        connection.execute(statement)
    for (id,) in connection.execute("SELECT id FROM experiments ORDER BY key").fetchall():
        with suppress(StoreError, *DAMAGE):  # It could not be opened before either, and stays listed as damaged.
            _record_what_was_given(connection, Experiments(database).open(id))
    _copy_labels(connection)


def complete_reads(results: Results) -> None:
    """Earlier formats did not say which scores or other trials a scorer was given."""
    pairs = {f"{ours} vs {theirs}": [ours, theirs] for ours, theirs in permutations(results.variant_names, 2)}
    earlier: list[str] = []
    for scorer in (scorer for scorer in results.scorers if not scorer.is_labels):
        scorer.variants = pairs.get(scorer.name, [])
        scorer.scorers = list(earlier) if scorer.columns is None else []
        earlier.append(scorer.name)


def from_format_2(record: Document) -> Document:
    """A trial of a Parquet file."""
    return record | {"scored": {name: _with_absent_answers(result) for name, result in record["scored"].items()}}


def _with_absent_answers(result: Document) -> Document:
    """Format 2 marked a score whose output lacked an answer by how its reason began."""
    for score in result["scores"].values():
        if score.get("reason", "").startswith(_ABSENT):
            score["no_answer"] = "absent"
    return result


def _encoded_with_absent_answers(result: str) -> str:
    return json.dumps(_with_absent_answers(json.loads(result)))


def _record_what_was_given(connection: sqlite3.Connection, saved: SavedExperiment) -> None:
    results = saved.load()
    cases = saved.all_cases()
    complete_reads(results)
    if results.name == default_name(results.variant_names):
        connection.execute("UPDATE experiments SET label_scope = '' WHERE key = ?", [saved.key])

    # These also reach removed cases and variants, and scorers' earlier versions.
    for (name,) in connection.execute(
        "SELECT DISTINCT variant FROM trials WHERE experiment = ?", [saved.key]
    ).fetchall():
        reads = (
            task_reads(results.variant(name), cases) if name in results.variant_names else Reads(tuple(cases.inputs))
        )
        connection.execute(
            "UPDATE trials SET reads = ?, given = given(case_id) WHERE experiment = ? AND variant = ?",
            [_define_given(connection, cases, reads), saved.key, name],
        )
    counted = {(scorer.name, scorer.version): scorer_reads(scorer, cases).columns for scorer in results.scorers}
    versions = connection.execute("SELECT DISTINCT scorer, version FROM scores WHERE experiment = ?", [saved.key])
    for version in versions.fetchall():
        connection.execute(
            "UPDATE scores SET reads = ?, given = given((SELECT case_id FROM trials WHERE id = trial)) "
            "WHERE (experiment, scorer, version) = (?, ?, ?)",
            [_define_given(connection, cases, Reads(counted.get(version, tuple(cases.columns)))), saved.key, *version],
        )

    with saved.writing() as writer:
        writer.save_scorers(results.scorers)
        for scorer in (scorer for scorer in results.scorers if scorer.scorers or scorer.variants):
            scored = [trial for trial in results.trials if scorer.name in trial.scored]
            writer.add_scores(results, scorer, scored, results.table.row)

    # A label showed in every experiment of its name that had its case id. It goes on doing so, and in no other.
    for reads in {label_reads(results, name) for name in results.variant_names}:
        connection.execute(
            "INSERT OR IGNORE INTO labelled_cases SELECT ?1, id, ?2, given(id) FROM cases WHERE experiment = ?3 "
            "AND id IN (SELECT case_id FROM old_labels WHERE experiment_name = ?1)",
            [results.name, _define_given(connection, cases, reads), saved.key],
        )


def _copy_labels(connection: sqlite3.Connection) -> None:
    """One whose case is in no experiment any more goes by the case's id, as it did."""
    connection.execute(
        "INSERT INTO labels SELECT NULL, label_scope, old_labels.name, question, case_id, reads, given, output_hash, "
        "label, experiment, trial FROM old_labels LEFT JOIN labelled_cases USING (experiment_name, case_id) "
        "JOIN (SELECT DISTINCT name AS experiment_name, label_scope FROM experiments) USING (experiment_name) "
        "ORDER BY old_labels.id"
    )
    connection.execute("DROP TABLE labelled_cases")


def _define_given(connection: sqlite3.Connection, cases: Cases, reads: Reads) -> int:
    """Gives SQL the function `given(case_id)`, and returns the key of `reads`."""
    hashes = dict(zip(cases.ids, case_hashes(cases, reads.columns, np.arange(len(cases))).tolist(), strict=True))
    connection.create_function("given", 1, lambda id: hashes.get(id, 0))
    return save_reads(connection, reads)
