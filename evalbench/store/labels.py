"""People's labels. Each belongs to a question, a case and an output, in every experiment of one name."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from evalbench._util.codec import decode, encode, encode_redacted
from evalbench._util.names import unique
from evalbench.store import documents
from evalbench.store.database import Database
from evalbench.store.draws import saved_draws
from evalbench.types.results import Results, ScorerInfo
from evalbench.types.scores import CORRECTION, OWN_NAME, Score, ScorerResult, ScoreValue
from evalbench.types.trial import Trial

_OUTPUT = "(experiment_name, name, question, case_id, output_hash) = (?, ?, ?, ?, ?)"


class Label(NamedTuple):
    """What a person said of a trial's output. `correction` is the answer that the case should expect."""

    trial: Trial
    value: ScoreValue
    note: str | None = None
    correction: str | None = None
    is_random: bool = False

    @property
    def score(self) -> Score:
        return Score(self.value, self.note or None, {CORRECTION: self.correction} if self.correction else None)


def save_labels(database: Database, results: Results, question: ScorerInfo, labels: Iterable[Label]) -> None:
    """All or none. Each takes the place of any earlier label for its output, and an empty one only removes that.

    An output that was once drawn at random still was, wherever it is labelled again.
    """
    other_ids = defaultdict(list)
    for other, own in _other_ids(database, results).items():
        other_ids[own].append(other)
    with database.transaction() as connection:
        for label in labels:
            case_id, output, is_random = results.cases.ids[label.trial.case], label.trial.output_hash, label.is_random
            keys = [(results.name, question.name, question.source, id, output) for id in [case_id, *other_ids[case_id]]]
            for key in keys:
                is_random |= (1,) in connection.execute(f"SELECT is_random FROM labels WHERE {_OUTPUT}", key).fetchall()
                connection.execute(f"DELETE FROM labels WHERE {_OUTPUT}", key)
            if label.score != Score(None):
                result = ScorerResult({OWN_NAME: label.score}, is_random=is_random)
                connection.execute(
                    "INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
                    [*keys[0], encode_redacted(documents.dump_result(result)), is_random],
                )
        connection.execute("UPDATE experiments SET overview = NULL WHERE name = ?", [results.name])


def attach_labels(database: Database, key: int, results: Results) -> None:
    """Give `results` a score for each question that people have answered about its outputs, and the draws."""
    results.draws = saved_draws(database, key, results)
    for scorer in [scorer for scorer in results.scorers if scorer.is_labels]:
        results.scorers.remove(scorer)
        for trial in results.trials:
            trial.drop_results([scorer.name])

    rows = database.execute(
        "SELECT name, question, case_id, output_hash, label, CASE experiment WHEN ? THEN trial END FROM labels "
        "WHERE experiment_name = ? ORDER BY id",
        [key, results.name],
    )
    own_ids = _other_ids(database, results) if rows else {}
    rows = [(name, question, own_ids.get(id, id), *rest) for name, question, id, *rest in rows]
    outputs, labelled_cases = defaultdict(list), {row[2] for row in rows}
    for trial in results.trials if rows else ():
        if trial.status == "ok" and (case_id := results.cases.ids[trial.case]) in labelled_cases:
            outputs[case_id, trial.output_hash].append(trial)

    columns: dict[tuple[str, str], ScorerInfo] = {}
    # A label that was imported with this experiment stays with its own trial, and wins there.
    for name, question, case_id, output_hash, label, own_trial in sorted(rows, key=lambda row: row[-1] is not None):
        for trial in (trial for trial in outputs[case_id, output_hash] if own_trial in (None, trial.row)):
            if (name, question) not in columns:
                free_name = unique(name, [scorer.name for scorer in results.scorers])
                columns[name, question] = ScorerInfo(free_name, question, is_labels=True)
                results.scorers.append(columns[name, question])
            trial.set_result(columns[name, question].name, documents.load_result(decode(label)))


def _other_ids(database: Database, results: Results) -> dict[str, str]:
    """For labelled cases that have another id here, because a column was added or `id=` was changed, that id."""
    cases, own = results.cases, set(results.cases.ids)
    labelled = database.execute(
        "SELECT cases.id, data FROM experiments JOIN cases ON experiment = key WHERE name = ?1 "
        "AND cases.id IN (SELECT case_id FROM labels WHERE experiment_name = ?1)",
        [results.name],
    )
    ours, found = set(cases.columns) - {cases.expected}, {}

    @cache
    def ids_by_values(columns: tuple[str, ...]) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for id, row in zip(cases.ids, cases.rows, strict=True):
            ids[encode(documents.Contents().shared([row[name] for name in columns]))].append(id)
        return ids

    for id, row in ((id, decode(data)) for id, data in labelled if id not in own):
        theirs = set(row) - {cases.expected}
        if theirs and theirs <= ours:
            columns = tuple(sorted(theirs))
            if len(matches := ids_by_values(columns).get(encode([row[name] for name in columns]), [])) == 1:
                found[id] = matches[0]
    return found
