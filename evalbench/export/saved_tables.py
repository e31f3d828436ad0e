"""What `sharing` and `withholding` do to results, done to the JSON of a table that is saved in a notebook.

The store may be elsewhere or have moved on since, so the notebook's own copy is all there is to go by.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from evalbench._util.addresses import hosts_in, without_addresses
from evalbench._util.formats import one_line
from evalbench._util.names import find_column
from evalbench.export.sharing import NO_CODE
from evalbench.export.withholding import error_type

Json = dict[str, Any]

_ROUTE = re.compile(r"^(?:model|base_url) = .*", re.MULTILINE)
_NEVER_QUOTING = ("status", "scores", "output", "conversation", "finish", "usage", "error", "faults")
_NEEDS = {"reasons": {"reason"}, "traceback": {"error"}, "reasoning": {"prompt"}}
_TRACE_NEEDS = {"prompt", "tool_calls", "logged"}
_FINDINGS_ON_OUTPUTS = ("cut_off", "flaky")
_FINDINGS_ON_DATA = ("slice", "length", "tool")


def share_table(table: Json, columns: Sequence[str], *, code: bool) -> None:
    """With no `columns`, those stay that a task or a scorer used."""
    known = table["columns"]
    used = table.get("usedColumns", [known[at] for at in (*table["inputs"][:1], table["expected"]) if at is not None])
    kept = {find_column(name, known) for name in columns} if columns else set(used)
    trials = [trial for case in table["cases"] for repeats in case["trials"] for trial in repeats]
    hides_quotes = bool(columns) and not kept.issuperset(known)
    _hide_findings(table, set(known) - kept, hides_quotes)
    if hides_quotes:
        _hide_quotes(table, trials, {name for name in columns if not find_column(name, known)})
    _keep_columns(table, [at for at, name in enumerate(known) if name in kept])
    if columns and table.get("idColumn") not in kept:
        table["hasIds"] = False
        for case in table["cases"]:
            case["id"] = str(case["position"] + 1)
    _hide_code_and_addresses(table, trials, code)
    pool, reachable = table.get("pool", []), set(_references(table, trials))
    thumbnails = [entry for entry in pool if isinstance(entry, dict) and "media" in entry]
    for at in reversed(range(len(pool))):  # An entry refers only to earlier ones.
        if at not in reachable:
            pool[at] = ""
        elif isinstance(entry := pool[at], dict):
            reachable.update([entry.get("after")], (field for _, field in entry.get("fields", ())))
            reachable.update(text for _, _, *texts in entry.get("parts", ()) for text in texts)
    named = set(re.findall(r"<[^<> ]+ [0-9a-f]+>", str([table["cases"], pool]))) if thumbnails else ()
    pool += [entry for entry in thumbnails if entry["media"] in named]


def _hide_findings(table: Json, withheld: Collection[str], hides_quotes: bool) -> None:
    """A finding can quote the expected answer, an error or a reason. One on the data names the columns it is about."""

    def is_safe(finding: Json) -> bool:
        if hides_quotes:
            return finding["kind"] in _FINDINGS_ON_OUTPUTS
        if finding["kind"] in _FINDINGS_ON_DATA:
            return not any(re.search(rf" {re.escape(one_line(name, 40))}[ :]", finding["text"]) for name in withheld)
        return finding["kind"] != "suspect_label" or not withheld

    if diagnosis := table.get("diagnosis"):
        findings = diagnosis["findings"] = [one if is_safe(one) else None for one in diagnosis["findings"]]
        for case in table["cases"]:
            case["findings"] = [at for at in case["findings"] if findings[at]]


def _hide_quotes(table: Json, trials: list[Json], named: Collection[str]) -> None:
    for trial in trials:
        for part in [part for part in trial if part not in _NEVER_QUOTING]:
            if not _NEEDS.get(part, _TRACE_NEEDS).issubset(named):
                del trial[part]
        if "error" not in named:
            _change_errors(table, trial, error_type)
    if "error" not in named:  # After its first sentence, a warning quotes an error.
        table["warnings"] = ["".join(text.partition(". ")[:2]).strip() for text in table["warnings"]]


def _keep_columns(table: Json, kept: list[int]) -> None:
    names = table["columns"] = [table["columns"][at] for at in kept]
    groups = [at for at, (column, _) in enumerate(table["groups"]) if column in names]
    table["groups"] = [table["groups"][at] for at in groups]
    table["preamble"] = table["preamble"] if set(table["inputs"][:1]) <= set(kept) else ""
    table["inputs"] = [kept.index(at) for at in table["inputs"] if at in kept]
    table["expected"] = kept.index(table["expected"]) if table["expected"] in kept else None
    for contrast in table["contrasts"]:
        contrast["alerts"] = [alert for alert in contrast["alerts"] if alert["column"] in (None, *names)]
    for case in table["cases"]:
        conversations = case.get("conversations", {})
        case["conversations"] = {new: conversations[str(at)] for new, at in enumerate(kept) if str(at) in conversations}
        case["data"] = [case["data"][at] for at in kept]
        case["groups"] = [groups.index(at) for at in case["groups"] if at in groups]


def _hide_code_and_addresses(table: Json, trials: list[Json], code: bool) -> None:
    hosts = hosts_in(" ".join(" ".join(_ROUTE.findall(row["source"])) or row["source"] for row in table["rows"]))

    def hide(text: str) -> str:
        return without_addresses(text, hosts)

    for row in table["rows"]:
        if row.get("isCode", True):
            row["source"] = row["source"] if code else NO_CODE
        else:
            source, is_prompt = _ROUTE.subn(lambda found: hide(found[0]), row["source"])
            row["source"] = source if is_prompt else hide(source)
    table["warnings"], table["spending"] = [*map(hide, table["warnings"])], hide(table["spending"] or "") or None
    for board in table.get("leaderboards", {}).values():
        board |= {"text": hide(board["text"]), "evidence": hide(board["evidence"]), "axes": [*map(hide, board["axes"])]}
    for finding in filter(None, (table.get("diagnosis") or {}).get("findings", ())):
        finding |= {"text": hide(finding["text"]), "label": hide(finding["label"])}
    for trial in trials:
        if not code:
            trial.pop("traceback", None)
        _change_errors(table, trial, hide)
        for span in _spans(trial):
            span["name"] = hide(span["name"]) if span["kind"] == "model" else span["name"]


def _change_errors(table: Json, trial: Json, change: Callable[[str], str]) -> None:
    trial |= {part: change(trial[part]) for part in ("error", "traceback") if part in trial}
    for name, fault in trial.get("faults", {}).items():
        trial["faults"][name] = change(fault)
    for span in (span for span in _spans(trial) if "error" in span):
        table["pool"][span["error"]] = change(table["pool"][span["error"]])


def _spans(trial: Json) -> list[Json]:
    return list(trial.get("timeline", {}).get("spans", ()))


def _references(table: Json, trials: list[Json]) -> Iterator[int | None]:
    for case in table["cases"]:
        yield from case["conversations"].values()
    for trial in trials:
        yield from map(trial.get, ("conversation", "reasoning"))
        yield from (span.get(part) for span in _spans(trial) for part in ("input", "output", "error"))
