"""Which saved experiments an output was drawn from, so that a report can draw it again from the store."""

import hashlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evalbench._util.reportable import Recipe, Reportable
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.differences import Baselines
from evalbench.analysis.pairing import pair
from evalbench.errors import NotFound
from evalbench.store.experiments import Experiments
from evalbench.store.opening import open_store
from evalbench.withholding.shareable import hosts_of


class AnalysisOutput(Reportable):
    """An output that can quote any of an analysis' data."""

    @abstractmethod
    def _reported(self) -> Analysis: ...

    def _quotes(self) -> Sequence[str]:
        return self._reported().results.cases.columns

    def _scores_and_hosts(self) -> tuple[Sequence[str], Sequence[str]]:
        analysis = self._reported()
        return list(analysis.scores), sorted(hosts_of(analysis.results))


def recipe(kind: str, analysis: Analysis, baselines: Baselines | None, arguments: dict[str, Any]) -> Recipe:
    """`sharing/redrawing.py` follows it."""
    runs, on = analysis.paired_from or ([analysis.results], None)
    origin = {
        "runs": [{"id": run.id, "scorers": [scorer.name for scorer in run.scorers]} for run in runs],
        "on": on,
        "digest": _digest(analysis),
    }
    return {"kind": kind, "origin": origin, "baselines": [*(baselines or {}).items()], "arguments": arguments}


def reopen(origin: dict[str, Any], store: Path) -> Analysis:
    """Without the scores that were added since. Raises `NotFound` if the store no longer has what was shown."""
    if not store.is_file():
        raise NotFound("its experiment is not in the store")
    experiments = Experiments(open_store(store))
    analyses = []
    for run in origin["runs"]:
        if experiments.find(run["id"]) is None:
            raise NotFound("its experiment is not in the store")
        results = experiments.load(run["id"])
        scorers = {scorer.name: scorer for scorer in results.scorers}
        analyses.append(
            Analysis(replace(results, scorers=[scorers[name] for name in run["scorers"] if name in scorers]))
        )
    analysis = pair(analyses, origin["on"]).analysis if len(analyses) > 1 else analyses[0]
    if _digest(analysis) != origin["digest"]:
        raise NotFound("its experiment has changed since")
    return analysis


def _digest(analysis: Analysis) -> str:
    """Of all that the figures rest on."""
    results = analysis.results
    digest = hashlib.sha256(ascii([results.cases.ids, results.variant_names, list(analysis.scores)]).encode())
    digest.update(analysis.has_status("ok").tobytes())
    for score in analysis.numeric_scores.values():
        digest.update(score.known.tobytes())
        digest.update(score.numbers[~np.isnan(score.numbers)].tobytes())  # NaN has several bit patterns.
    return digest.hexdigest()[:32]
