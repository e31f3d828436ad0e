"""One export, from the first request to the links."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from time import monotonic
from uuid import UUID, uuid5

from evalbench.analysis.analysis import Analysis
from evalbench.analysis.columns import ScoreColumn, score_columns
from evalbench.connectors.langsmith import examples, links, payloads
from evalbench.connectors.langsmith.client import LangSmith, explained
from evalbench.connectors.langsmith.feedback import Change, RemoteRun, changes_for, metric_changes, send_feedback
from evalbench.connectors.langsmith.receipt import Receipt
from evalbench.core.progress import Progress, ProgressListener
from evalbench.core.results import Results, State, VariantInfo
from evalbench.core.trial import Trial
from evalbench.store.database import Database
from evalbench.store.exports import SentItems
from evalbench.store.sent_runs import RUN, run_item

_TRIALS_PER_BATCH = 100


@dataclass
class Upload:
    """`analysis` is of the whole experiment, and `shared` the part of it that may leave the machine."""

    service: LangSmith
    analysis: Analysis
    shared: Results
    database: Database
    listener: ProgressListener
    extend_retention: bool
    receipt: Receipt = field(default_factory=Receipt)

    def send(self, project: str | None, dataset: str | None) -> Receipt:
        self.whole, columns = self.analysis.results, score_columns(self.shared, self.analysis.scores)
        self._scores: Mapping[str, ScoreColumn] = {name: one for name, one in columns.items() if not one.metric}
        self._began = monotonic()
        self._done = 0
        self._total = sum(trial.finished for trial in self.shared.trials)
        self.receipt.left_out = len(self.shared.trials) - self._total
        state: State = "stopped"
        try:
            with explained(lambda: f"{self.receipt.counts} Export again to go on; nothing is sent twice."):
                if project is None and dataset is None and self._scores_traces():
                    self._write_back()
                else:
                    self._export(project or self.whole.name, dataset)
            state = "finished"
        finally:
            self._report(state)
        return self.receipt

    def _export(self, name: str, dataset_name: str | None) -> None:
        example_ids = self._column(links.EXAMPLE_ID) if dataset_name is None else None
        version = {}
        if example_ids is not None:
            dataset = examples.source_dataset(self.service, example_ids)
        else:
            dataset = examples.named_dataset(self.service, dataset_name or name)
            example_ids = examples.ensure_examples(self.service, dataset.id, self.shared.cases)
            version = {"dataset_version": examples.latest_version(self.service, dataset.id)}
        project_ids = []
        for position, variant in enumerate(self.shared.variants):
            trials = [trial for trial in self.shared.trials_of(variant.name) if trial.finished]
            project = self._project(name, variant, dataset.id, trials, version)
            project_ids.append(str(project))
            self.receipt.links[variant.name] = f"{dataset.url}/compare?selectedSessions={project}"
            sent = SentItems(self.database, str(project))
            items = {run_item(self.whole, one): one for one in trials}
            pending = iter(items.items())
            while batch := dict(islice(pending, _TRIALS_PER_BATCH)):
                self._send_scores(self._send_runs(batch, project, example_ids, sent), sent)
            # A run cannot be taken back, but without its scores it no longer counts in LangSmith's means.
            outdated = [
                _remote(None, project, sent.notes[one]) for one in sent.notes.keys() - items if one.startswith(RUN)
            ]
            self._send_scores(outdated, sent)
            self._send_changes(metric_changes(project, self.analysis, position, sent), sent)
        self.receipt.url = f"{dataset.url}/compare?selectedSessions={','.join(project_ids)}"

    def _project(
        self, name: str, variant: VariantInfo, dataset_id: UUID, trials: Sequence[Trial], version: dict[str, str]
    ) -> UUID:
        about = {"evalbench_id": self.whole.id, "variant": variant.name, "created": self.whole.created}
        about = self.shared.metadata | ({"commit": self.shared.commit} if self.shared.commit else {}) | about
        metadata, description = payloads.strict([about | variant.parameters | version, variant.source])
        body = {
            # With the dataset in the name, an export to another dataset is another experiment.
            "name": payloads.strict(f"{name}: {variant.name} ({uuid5(dataset_id, self.whole.id).hex[:8]})"),
            "description": description,
            "extra": {"metadata": metadata},
            # LangSmith looks for no run before this time, and the SDK's `create_project` cannot set it.
            "start_time": min(map(payloads.acceptable_start, trials), default=datetime.now(UTC)).isoformat(),
            "reference_dataset_id": str(dataset_id),
            "num_examples": len(self.shared.cases),
            "num_repetitions": self.shared.repeats,
        }
        client = self.service.client
        request = {"params": {"upsert": True}, "json": body}
        create = partial(client.request_with_retries, "POST", "/sessions", request_kwargs=request)
        project = self.service.patiently(create).json()
        earlier = (project.get("extra") or {}).get("metadata") or {}
        if earlier | version != earlier:  # The experiment has grown, and the old version lacks the new examples.
            changes = {"description": description, "metadata": earlier | metadata}
            self.service.patiently(lambda: client.update_project(project["id"], **changes))
        return UUID(project["id"])

    def _send_runs(
        self, trials: Mapping[str, Trial], project: UUID, example_ids: list[str], sent: SentItems
    ) -> list[RemoteRun]:
        traces = {
            item: payloads.runs(
                trial,
                uuid5(project, item),
                payloads.inputs_of(self.shared.cases, trial.case),
                {"session_id": project, "reference_example_id": example_ids[trial.case]},
            )
            for item, trial in trials.items()
            if item not in sent.notes
        }
        runs = [run for trace in traces.values() for run in trace]
        if runs and not self.service.ingest(runs):
            # Some were there already, and nothing says what became of the others in that batch.
            for run in runs:
                self.service.ingest([run])
        sent.add({item: f"{root['id']} {root['start_time'].isoformat()}" for item, (root, *_) in traces.items()})
        self.receipt.runs += len(traces)
        return [
            _remote(self.shared.position(trial.case, trial.variant, trial.repeat), project, sent.notes[item])
            for item, trial in trials.items()
        ]

    def _scores_traces(self) -> bool:
        """Whether the outputs are those of the traced runs themselves, so that the scores are about those runs."""
        sources = [variant.source for variant in self.whole.variants]
        return self._column(links.RUN_ID) is not None and sources == ["recorded('output')"]

    def _write_back(self) -> None:
        sent = SentItems(self.database, "traces")
        runs = []
        for case, row in enumerate(self.whole.cases.rows):
            position = case * self.whole.repeats
            start = datetime.fromisoformat(str(row[links.START_TIME]))
            project = UUID(row[links.PROJECT_ID])
            if self.whole.trials[position].status == "ok":  # No scorer has seen a run that ended with an error.
                runs.append(RemoteRun(position, UUID(row[links.RUN_ID]), project, start))
        self._total = len(runs)
        for first in range(0, len(runs), _TRIALS_PER_BATCH // 2):  # The ids go in a URL.
            batch = runs[first : first + _TRIALS_PER_BATCH // 2]
            self._send_scores(batch, sent, skipping=self._already_scored(batch))
        self.receipt.url = self.service.client.read_project(project_id=str(project)).url

    def _already_scored(self, runs: Sequence[RemoteRun]) -> set[UUID]:
        """The ids that our feedback would have, for each run and key that has some from anyone."""
        client = self.service.client
        ids = [run.id for run in runs]
        found = self.service.patiently(lambda: list(client.list_feedback(run_ids=ids, feedback_key=list(self._scores))))
        return {uuid5(one.run_id, one.key) for one in found if one.run_id}

    def _send_scores(self, runs: Sequence[RemoteRun], sent: SentItems, skipping: Collection[UUID] = ()) -> None:
        changes = (
            change for run in runs for change in changes_for(run, self._scores, sent) if change.id not in skipping
        )
        self._send_changes(changes, sent)
        self._done += sum(run.position is not None for run in runs)
        self._report("running")

    def _send_changes(self, changes: Iterable[Change], sent: SentItems) -> None:
        def count(sent: int) -> None:
            self.receipt.scores += sent

        send_feedback(self.service, changes, sent, count, extend_retention=self.extend_retention)

    def _column(self, name: str) -> list[str] | None:
        cases = self.whole.cases
        return cases.column(name) if name in cases.columns and all(cases.column(name)) else None

    def _report(self, state: State) -> None:
        self.listener.update(Progress("To LangSmith", state, self._done, self._total, monotonic() - self._began))


def _remote(position: int | None, project: UUID, note: str) -> RemoteRun:
    id, start = note.split()
    return RemoteRun(position, UUID(id), project, datetime.fromisoformat(start))
