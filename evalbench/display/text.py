"""An overview as plain text, for terminals, logs and pages where no script runs."""

import difflib
from collections.abc import Iterator, Sequence
from itertools import groupby

from evalbench._util.formats import aligned, one_line
from evalbench.analysis.differences import Baselines
from evalbench.core.results import WHOLE_TASK, Results, VariantInfo
from evalbench.display.causes import Cause
from evalbench.display.overview import Overview

_MOST_OTHER_SCORES = 4


def overview_text(view: Overview, title: str, causes: Sequence[Cause]) -> str:
    """A line for each variant and score, which stays narrow however many scores there are."""
    findings = sentences(view)
    remarks = [*view.warnings, *view.notes]
    parts = [
        one_line(f"{view.title}: {view.size}"),
        "\n".join(one_line(finding, 1000) for finding in findings),
        "\n".join(why(title, causes)),
        aligned([[one_line(cell, 60) for cell in row] for row in means_table(view)]),
        "\n".join(one_line(remark, 500) for remark in remarks),
    ]
    return "\n\n".join(filter(None, parts))


def why(title: str, causes: Sequence[Cause]) -> Iterator[str]:
    if causes:
        yield f"{one_line(title)} (.diagnose() says more):"
    for one in causes:
        yield one_line(f"- {one.sentence} {one.next_step}", 1000)


def sentences(view: Overview) -> list[str]:
    """The verdict, and all that stands under it."""
    findings = [f"{finding.text} {finding.evidence}" for finding in view.contrast.leading]
    if board := view.leaderboard:
        findings = [f"{board.text} {board.evidence}", *effect_sentences(view), *findings]
    return findings + [alert.text for alert in view.contrast.alerts]


def effect_sentences(view: Overview) -> Iterator[str]:
    effects = view.leaderboard.effects if view.leaderboard else []
    for (axis, first), group in groupby(effects, lambda one: (one.axis, one.first)):
        yield f"By {axis}, on average against {first}: {'; '.join(f'{one.value} ({one.text})' for one in group)}."


def means_table(view: Overview) -> list[list[str]]:
    return list(_ranked_table(view) if view.leaderboard else _table(view))


def _table(view: Overview) -> Iterator[list[str]]:
    compared = any(baseline is not None for baseline in view.contrast.baselines)
    yield ["", "variant", "mean", "95% interval", "cases", "change" if compared else ""]
    for position, score in enumerate(view.scores):
        for variant, row in enumerate(view.rows):
            cell = row.cells[position]
            change = view.contrast.changes[variant].get(score)
            verdict = change.text if change else ""
            yield ["" if variant else score, row.variant, cell.value, cell.interval, cell.counts, verdict]
    for name in view.rows[0].usage:
        for variant, row in enumerate(view.rows):
            relative = view.contrast.usage[variant].get(name, "")
            yield ["" if variant else name, row.variant, row.usage[name], "", "", relative]


def _ranked_table(view: Overview) -> Iterator[list[str]]:
    """With many variants, a line for each."""
    primary = view.scores.index(next(iter(view.contrast.headlines)))
    others = [position for position in range(len(view.scores)) if position != primary][:_MOST_OTHER_SCORES]
    names = [view.scores[position] for position in others]
    yield ["", "variant", view.scores[primary], "95% interval", "cases", *names, *view.rows[0].usage, ""]
    for place in view.places:
        row = view.rows[place.variant]
        cell = row.cells[primary]
        rest = [row.cells[position].value for position in others]
        figures = [cell.value, cell.interval, cell.counts, *rest, *row.usage.values()]
        yield [str(place.rank or ""), row.variant, *figures, ", ".join(place.tags)]


def source_diff(results: Results, baselines: Baselines) -> str:
    """A unified diff of each variant's prompt or code, and its settings, against its baseline's."""
    lines: list[str] = []
    for variant, baseline in baselines.items():
        old = results.variants[baseline]
        new = results.variants[variant]
        lines += difflib.unified_diff(
            old.description.splitlines(), new.description.splitlines(), old.name, new.name, lineterm=""
        )
        changed = _changed_parts(old, new) if old.is_code and new.is_code else []
        if changed:
            lines.append(f"Changed from {old.name} to {new.name}: {'; '.join(changed)}")
    return "\n".join(lines)


def _changed_parts(old: VariantInfo, new: VariantInfo) -> list[str]:
    """The code and values that both functions name, and that differ. Most are saved only as hashes."""
    if WHOLE_TASK in old.fingerprint or WHOLE_TASK in new.fingerprint:  # It came from a file.
        return [] if old.folded_fingerprint == new.folded_fingerprint else [WHOLE_TASK.rstrip(",")]
    changed = [part for part, value in old.fingerprint.items() if new.fingerprint.get(part, value) != value]
    names = ("a dict that it names" if part.startswith("#") else part for part in changed if part != "the task")
    return list(dict.fromkeys(names))
