"""What lm-evaluation-harness writes with `--log_samples`: `results_<time>.json`, and `samples_<task>_<time>.jsonl`."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Any

from evalbench._util import fast_json
from evalbench._util.names import count, listing
from evalbench._util.values import as_text
from evalbench.connectors.logs.log import Json, Log, scored, with_extras
from evalbench.core.messages import Message
from evalbench.core.results import VariantInfo
from evalbench.core.scores import Scale
from evalbench.core.spans import Span
from evalbench.core.trial import Details, Trial
from evalbench.errors import DataError

_TOOL = "lm-evaluation-harness"
_VERSION = "0.4."
_SAMPLES_FILE = re.compile(r"samples_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl")


def read_results(path: Path, results: Json) -> Log:
    """With the samples of all its tasks."""
    time = path.stem.rpartition("_")[2]
    files = {task: path.with_name(f"samples_{task}_{time}.jsonl") for task in results["configs"]}
    if missing := [file.name for file in files.values() if not file.is_file()]:
        raise DataError(f"{path.name} has only totals without {listing(missing, 3)} beside it. Run with --log_samples.")
    return _read(path, files, results)


def read_samples(path: Path) -> Log:
    """Of one task. The results beside them, if they are there, say more."""
    name = _SAMPLES_FILE.fullmatch(path.name)
    if name is None:
        return _read(path, {path.stem: path}, {})
    beside = path.with_name(f"results_{name['time']}.json")
    return _read(path, {name["task"]: path}, fast_json.loads(beside.read_bytes()) if beside.is_file() else {})


def _read(path: Path, files: dict[str, Path], results: Json) -> Log:
    version = results.get("lm_eval_version", _VERSION)
    if not version.startswith(_VERSION):
        raise DataError(f"{path.name} is from version {version} of {_TOOL}, and evalbench reads {_VERSION}x.")
    model = results.get("model_name") or path.resolve().parent.name
    title = next(iter(files)) if len(files) == 1 else count(len(files), "task")
    created = datetime.fromtimestamp(results.get("date") or path.stat().st_mtime, UTC)
    variant = VariantInfo(model, parameters={"model": model})
    log = Log(_TOOL, f"{created} {model} {[*files]}", f"{title} ({model})", created, [variant], number_column="id")
    if not results:
        log.notes.append("With no results beside these samples, each score is taken for a mean where higher is better.")
    for task, file in files.items():
        with file.open("rb") as stream:
            lines = [fast_json.loads(line) for line in stream if line.strip()]
        by_document = defaultdict(list)  # Each filter has a line of its own.
        for line in lines:
            by_document[line["doc_id"]].append(line)
        total = results.get("n-samples", {}).get(task, {}).get("effective", 0)
        if len(by_document) < total:
            raise DataError(f"{file.name} is cut short: it has {len(by_document):,} of {count(total, 'sample')}.")
        scores = dict(_scores(log, task, lines, results))
        for number, own in sorted(by_document.items()):
            _add(log, task, number, own, scores)
    return log


def _scores(log: Log, task: str, lines: Sequence[Json], results: Json) -> Iterator[tuple[tuple[str, str], str]]:
    """The name for each metric and filter. Left out are those whose total is no mean, such as BLEU or perplexity."""
    values = defaultdict(list)
    for line in lines:
        for metric in line["metrics"]:
            values[metric, line["filter"]].append(line[metric])
    for (metric, filter), own in values.items():
        name = metric if filter == "none" else f"{metric},{filter}"
        total = results.get("results", {}).get(task, {}).get(f"{metric},{filter}")
        is_number = all(isinstance(value, int | float) for value in own)
        if is_number and (total is None or math.isclose(fmean(own), total, abs_tol=1e-6)):
            log.scales[name] = Scale(results.get("higher_is_better", {}).get(task, {}).get(metric) is not False)
            yield (metric, filter), name
        elif (note := f"{name} is left out, since its total is not a mean over the samples.") not in log.notes:
            log.notes.append(note)


def _add(log: Log, task: str, number: int, lines: Sequence[Json], scores: dict[tuple[str, str], str]) -> None:
    first = lines[0]
    requests = list(first["arguments"].values())
    reply = first["resps"][0][0]
    is_text = isinstance(requests[0].get("arg_1"), dict)  # The settings of a generation.
    output, expected = _choice(first, requests) if len(requests) > 1 and not is_text else (reply, first["target"])
    results = {}
    for line in lines:
        answer = line["filtered_resps"][0]
        reason = f"read as {answer!r}" if is_text and answer != reply else None
        for metric in line["metrics"]:
            if name := scores.get((metric, line["filter"])):
                results[name] = scored(line[metric], reason)
    variant = log.variants[0].name
    prompt = [Message.of("user", as_text(requests[0]["arg_0"]))]
    replies = first["resps"][0] if is_text else [output]
    spans = [
        Span("model", variant, at, input=prompt, output=Message.of("assistant", as_text(text)))
        for at, text in enumerate(replies)
    ]
    row = with_extras({"id": f"{task}/{number}", "task": task, "expected": expected}, first["doc"])
    log.add(row["id"], row, Trial(0, variant, 0, "ok", scored=results).with_details(Details(output, spans)))


def _choice(line: Json, requests: list[Json]) -> tuple[str, Any]:
    """The likeliest choice and the right one. The target is a choice or its position, as text either way."""
    asked = [request for request in requests if request["arg_0"]] or requests  # Others are for mutual information.
    choices = [request["arg_1"].strip() for request in asked]
    if len(set(choices)) == 1:  # The choices are contexts for one ending.
        choices = [request["arg_0"] for request in asked]
    likelihoods = [float(response[0]) for response in line["filtered_resps"][: len(choices)]]
    chosen = choices[likelihoods.index(max(likelihoods))]
    if line.get("acc") == 1:
        return chosen, chosen
    by_position = {str(position): choice for position, choice in enumerate(choices)}
    return chosen, by_position.get(line["target"], line["target"])
