"""Outputs of which only a repr can be saved. The process that made them keeps the real ones."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from evalbench.core.column import Column
from evalbench.core.results import Results
from evalbench.core.trial import Details, Trial

Objects = Mapping[tuple[str, str, int, float | None], Details]
"""By the trial's case id, variant, repeat and start, which are the same in any store."""


def object_key(trial: Trial, case_id: str) -> tuple[str, str, int, float | None]:
    return case_id, trial.variant, trial.repeat, trial.started


def objects_in(results: Results) -> Objects:
    table = results.table
    in_memory = table.source.flags(lambda source: isinstance(source, Details)) & table.has_status("ok")
    trials = (results.trials[position] for position in np.flatnonzero(in_memory).tolist())
    return {object_key(trial, results.cases.ids[trial.case]): trial.details for trial in trials}


def with_objects(results: Results, objects: Objects) -> Results:
    if not objects:
        return results
    table = results.table
    cases = {id: case for case, id in enumerate(results.cases.ids)}
    codes = table.source.codes.copy()
    sources = list(table.source.values)
    for (id, variant, repeat, started), details in objects.items():
        if id in cases and variant in results.variant_names:
            position = results.position(cases[id], variant, repeat)
            if table.started[position] == started:
                codes[position] = len(sources)
                sources.append(details)
    return replace(results, table=replace(table, source=Column(codes, sources)))
