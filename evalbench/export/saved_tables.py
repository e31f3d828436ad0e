"""What `sharing` and `withholding` do to results, done to the JSON of a table that is saved in a notebook.

The store may be elsewhere or have moved on since, so the notebook's own copy is all there is to go by.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from evalbench._util.addresses import hosts_in, without_addresses
from evalbench._util.formats import one_line
from evalbench._util.names import find_column
from evalbench.export.sharing import NO_CODE

Json = dict[str, Any]

_ROUTE = re.compile(r"^(?:model|base_url) = .*", re.MULTILINE)
_NEVER_QUOTING = ("status", "scores", "output", "conversation", "finish", "usage", "error", "faults", "search")
_NEEDS = {"reasons": {"reason"}, "traceback": {"error"}, "reasoning": {"prompt"}}
_TRACE_NEEDS = {"prompt", "tool_calls", "logged"}
_FINDINGS_ON_OUTPUTS = ("cut_off", "flaky")
_FINDINGS_ON_DATA = ("slice", "length", "tool")


def error_type(text: str) -> str:
    return kind[0] if (kind := re.match(r"\w*(Error|Exception)(?=:|$)", text)) else "Error"


def share_table(table: Json, columns: Sequence[str], *, code: bool) -> None:
    """With no `columns`, those stay that a task or a scorer used."""
    known = table["columns"]
    used = table.get("usedColumns", [known[at] for at in (*table["inputs"][:1], table["expected"]) if at is not None])
    kept = {find_column(name, known) for name in columns} if columns else set(used)
    trials = [trial for case in table["cases"] for repeats in case["trials"] for trial in repeats]
    parts = None
    if columns and not kept.issuperset(known):
        _hide_quotes(table, trials, parts := {name for name in columns if not find_column(name, known)})
    _hide_facets(table, set(known) - kept, parts)
    _keep_columns(table, [at for at, name in enumerate(known) if name in kept])
    if columns and table.get("idColumn") not in kept:
        table["hasIds"] = False
        for case in table["cases"]:
            case["id"] = str(case["position"] + 1)
    _hide_code_and_addresses(table, trials, code)
    pool, reachable = table.get("pool", []), set[int]()
    for holder in (*table["cases"], *trials):
        own = _reached(pool, _references(holder))
        reachable |= own
        if "search" in holder:
            holder["search"] = [at for at in holder["search"] if at in own]
    thumbnails = [entry for entry in pool if isinstance(entry, dict) and "media" in entry]
    pool[:] = [entry if at in reachable else "" for at, entry in enumerate(pool)]
    named = set(re.findall(r"<[^<> ]+ [0-9a-f]+>", str([table["cases"], pool]))) if thumbnails else ()
    pool += [entry for entry in thumbnails if entry["media"] in named]


def _hide_facets(table: Json, withheld: Collection[str], named: Collection[str] | None) -> None:
    """`named` are the parts that may quote the data, or None if all may. A table of version 0.1 has no facets."""
    findings = (table.get("diagnosis") or {}).get("findings", {})

    def is_safe(facet: Json) -> bool:
        if facet["kind"] == "Finding":
            return _is_safe_finding(findings[facet["name"]], withheld, named is not None)
        if facet["kind"] == "Tool":
            return named is None or "tool_calls" in named
        return facet["column"] not in withheld

    if hidden := {facet["name"] for facet in table.get("facets", ()) if not is_safe(facet)}:
        table["facets"] = [facet for facet in table["facets"] if facet["name"] not in hidden]
        table["totals"] = [total for total in table["totals"] if total[3] not in hidden]
        for name in hidden:
            findings.pop(name, None)
        for case in table["cases"]:
            case["traits"] = {
                at: one for at, one in case["traits"].items() if table["traits"][int(at)][0] not in hidden
            }


def _is_safe_finding(finding: Json, withheld: Collection[str], hides_quotes: bool) -> bool:
    """A finding can quote the expected answer, an error or a reason. One on the data names the columns it is about."""
    if hides_quotes:
        return finding["kind"] in _FINDINGS_ON_OUTPUTS
    if finding["kind"] in _FINDINGS_ON_DATA:
        return not any(re.search(rf" {re.escape(one_line(name, 40))}[ :]", finding["text"]) for name in withheld)
    return finding["kind"] != "suspect_label" or not withheld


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
    if "groups" in table:  # The slices of version 0.1.
        groups = [at for at, (column, _) in enumerate(table["groups"]) if column in names]
        table["groups"] = [table["groups"][at] for at in groups]
        for case in table["cases"]:
            case["groups"] = [groups.index(at) for at in case["groups"] if at in groups]
    table["preamble"] = table["preamble"] if set(table["inputs"][:1]) <= set(kept) else ""
    table["inputs"] = [kept.index(at) for at in table["inputs"] if at in kept]
    table["expected"] = kept.index(table["expected"]) if table["expected"] in kept else None
    for contrast in table["contrasts"]:
        contrast["alerts"] = [alert for alert in contrast["alerts"] if alert["column"] in (None, *names)]
    for case in table["cases"]:
        conversations = case.get("conversations", {})
        case["conversations"] = {new: conversations[str(at)] for new, at in enumerate(kept) if str(at) in conversations}
        case["data"] = [case["data"][at] for at in kept]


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
    for finding in (table.get("diagnosis") or {}).get("findings", {}).values():
        finding |= {"text": hide(finding["text"]), "label": hide(finding["label"])}
    for facet in (facet for facet in table.get("facets", ()) if facet["kind"] == "Finding"):
        facet["label"] = hide(facet["label"])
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


def _references(holder: Json) -> Iterator[int | None]:
    """From a case or a trial into the pool."""
    yield from holder.get("conversations", {}).values()
    yield from map(holder.get, ("conversation", "reasoning"))
    yield from (span.get(part) for span in _spans(holder) for part in ("input", "output", "error"))


def _reached(pool: list[Any], starts: Iterable[int | None]) -> set[int]:
    reached, waiting = set[int](), list(starts)
    while waiting:
        if (at := waiting.pop()) is not None and at not in reached:
            reached.add(at)
            if isinstance(entry := pool[at], dict):
                waiting += [entry.get("after"), *(field for _, field in entry.get("fields", ()))]
                waiting += [text for _, _, *texts in entry.get("parts", ()) for text in texts]
    return reached
