"""The file that `promptfoo eval --output results.json` writes."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from evalbench._util.formats import one_line
from evalbench._util.names import unique
from evalbench._util.values import as_text
from evalbench.connectors.logs.log import Json, Log, scored, with_extras
from evalbench.core.messages import Message, Usage
from evalbench.core.results import VariantInfo
from evalbench.core.spans import Span
from evalbench.core.trial import Details, Trial
from evalbench.errors import DataError

_VERSION = 3
_ERROR = 2  # As a `failureReason`. A failed assertion also sets `error`.


def read(document: Json) -> Log:
    summary = document["results"]
    if summary["version"] != _VERSION:
        raise DataError(
            f"These results of promptfoo have version {summary['version']}, and evalbench reads version {_VERSION}."
        )
    variants = _variants(summary["prompts"])
    log = Log(
        "promptfoo",
        document.get("evalId") or summary["timestamp"],
        (document.get("config") or {}).get("description") or "promptfoo",
        datetime.fromisoformat(summary["timestamp"]),
        variants,
        why_totals_differ="It leaves errors out of a named metric, and weighs repeated tests and assertions more.",
    )
    for variant, prompt in zip(variants, summary["prompts"], strict=True):
        log.totals |= {(variant.name, name): total for name, total in _totals(prompt["metrics"])}
    for result in sorted(summary["results"], key=lambda result: result["testIdx"]):
        test = result["testCase"]
        row = dict(result["vars"])
        with_extras(row, {"description": test["description"]} if test.get("description") else {})
        with_extras(row, test.get("metadata") or {})
        key = result.get("repeatGroupId") or as_text([row, test.get("assert")])
        log.add(key, row or {"test": result["testIdx"]}, _trial(result, variants[result["promptIdx"]].name))
    return log


def _variants(prompts: list[Json]) -> list[VariantInfo]:
    """One for each prompt on each provider, named by what differs."""
    settings = [{"prompt": one_line(one["label"], 60), "provider": one["provider"]} for one in prompts]
    varying = [axis for axis in ("prompt", "provider") if len({one[axis] for one in settings}) > 1]
    variants: list[VariantInfo] = []
    for prompt, own in zip(prompts, settings, strict=True):
        axes = {axis: own[axis] for axis in varying}
        name = unique(", ".join(axes.values()) or own["provider"], [variant.name for variant in variants])
        variants.append(VariantInfo(name, prompt["raw"], {"model": own["provider"]}, axes=axes))
    return variants


def _totals(metrics: Json) -> Iterator[tuple[str, float]]:
    tests = metrics["testPassCount"] + metrics["testFailCount"] + metrics.get("testErrorCount", 0)
    if tests:
        yield "pass", metrics["testPassCount"] / tests
        yield "score", metrics["score"] / tests
    for name, weight in (metrics.get("namedScoreWeights") or metrics.get("namedScoresCount") or {}).items():
        if weight:
            yield name, metrics["namedScores"][name] / weight


def _trial(result: Json, variant: str) -> Trial:
    response = result.get("response") or {}
    latency = result["latencyMs"] / 1000
    span = Span("model", result["provider"]["id"], input=_messages(result["prompt"]["raw"]), duration=latency)
    if result.get("failureReason") == _ERROR:
        span.error = result["error"]
        return Trial(0, variant, 0, "failed", span.error, latency=latency).with_details(Details(spans=[span]))
    span.output = Message.of("assistant", as_text(response.get("output")))
    span.finish_reason = response.get("finishReason")
    if response.get("cached"):  # It no longer says what the call took.
        span.usage = Usage(cached_calls=1)
    else:
        tokens = response.get("tokenUsage") or {}
        span.usage = Usage(tokens.get("prompt"), tokens.get("completion"), response.get("cost"))
    verdict = scored(result["success"], result.get("error"))
    grading = (result.get("gradingResult") or {}).get("tokensUsed") or {}
    if grading.get("total"):
        verdict = replace(verdict, usage=Usage(grading.get("prompt"), grading.get("completion")))
    results = {"pass": verdict, "score": scored(result["score"])}
    for name, value in result["namedScores"].items():
        results[unique(name, results)] = scored(value)
    trial = Trial(0, variant, 0, "ok", latency=latency, scored=results)
    return trial.with_details(Details(response.get("output"), [span]))


def _messages(prompt: str) -> list[Message]:
    """A conversation is written as JSON."""
    with suppress(ValueError, TypeError, KeyError):
        return [Message.of(turn["role"], as_text(turn["content"])) for turn in json.loads(prompt)]
    return [Message.of("user", prompt)]
