"""A diagnosis in a notebook and in a terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from html import escape

from evalbench._util.formats import one_line
from evalbench._util.names import count
from evalbench._util.values import as_text, printable
from evalbench.diagnosis.diagnosed import Diagnosed
from evalbench.diagnosis.findings.finding import Finding
from evalbench.display.assets import render
from evalbench.display.banner import banner_html, folded_html, result_html
from evalbench.display.conversations import preview

_MOST_FINDINGS = 20
_MOST_UNFOLDED = 6
_MOST_EXAMPLES = 3
_MOST_VARIANTS = 6
_WIDTH = 100


def diagnosis_html(diagnosed: Diagnosed, notes: Sequence[str]) -> str:
    is_shared = diagnosed.failures.analysis.is_shared
    rows = []
    for number, one in enumerate(diagnosed.findings[:_MOST_FINDINGS]):
        values = {"finding": one, "label": _label(diagnosed, one), "examples": _examples(diagnosed, one)}
        rows.append(render("diagnosis/diagnosis.html", number=number, is_shared=is_shared, **values))
    start = f"Start with finding 0. {diagnosed.findings[0].next_step}" if rows and not is_shared else ""
    parts = [banner_html("neutral", f"{_title(diagnosed)}.", start), *rows[:_MOST_UNFOLDED]]
    if rest := rows[_MOST_UNFOLDED:]:
        parts.append(folded_html(count(len(rest), "more finding"), "".join(rest)))
    if remarks := [*_remarks(diagnosed), *notes]:
        parts.append(folded_html("Notes", "".join(f"<p>{escape(remark)}</p>" for remark in remarks)))
    return printable(result_html(parts))


def diagnosis_text(diagnosed: Diagnosed, notes: Sequence[str]) -> str:
    def wrapped(text: str, indent: str = "") -> str:
        return textwrap.fill(one_line(text, 2000), _WIDTH, initial_indent=indent, subsequent_indent=indent)

    findings = (
        f"{number:<3}{_label(diagnosed, one)}\n{wrapped(one.text, '   ')}\n{wrapped(f'Next: {one.next_step}', '   ')}"
        for number, one in enumerate(diagnosed.findings[:_MOST_FINDINGS])
    )
    remarks = "\n".join(map(wrapped, [*_remarks(diagnosed), *notes]))
    return "\n\n".join(filter(None, [wrapped(_title(diagnosed)), *findings, remarks]))


def _title(diagnosed: Diagnosed) -> str:
    failures = diagnosed.failures
    total = int(failures.failed.sum())
    size = count(total, failures.noun) if total else f"no {failures.noun}s"
    trials = f" in {count(int(failures.at_risk.sum()), 'trial')}" if failures.baselines is None else ""
    return f"{failures.analysis.results.name}: {size} on {failures.score.name}{trials}"


def _label(diagnosed: Diagnosed, finding: Finding) -> str:
    names = diagnosed.failures.analysis.results.variant_names
    parts = [one_line(names[finding.variant], 60)] if finding.variant is not None and names[1:] else []
    parts.append(finding.kind)
    if finding.restates is not None:
        parts.append(f"overlaps finding {diagnosed.findings.index(finding.restates)}")
    return " · ".join(parts)


def _remarks(diagnosed: Diagnosed) -> Iterator[str]:
    findings = diagnosed.findings
    names = diagnosed.failures.analysis.results.variant_names
    is_shared = diagnosed.failures.analysis.is_shared
    if len(findings) > _MOST_FINDINGS:
        more = count(len(findings) - _MOST_FINDINGS, "more finding")
        yield f"This leaves out {more}." if is_shared else f".df has {more}."
    rest = diagnosed.unexplained
    if left := len(diagnosed.unexplained_trials):
        each = ", ".join(f"{part:,} of {of:,} in {names[variant]}" for variant, (part, of) in rest.items() if part)
        where = f": {each}" if 1 < len(rest) <= _MOST_VARIANTS else ""
        has_themes = any(one.kind == "theme" for one in findings)
        way_on = "" if has_themes else ", and diagnose(model=...) has a model look for themes"
        advice = "" if is_shared else f" .unexplained has the rows{way_on}."
        yield f"No finding covers {count(left, diagnosed.failures.noun)}{where}.{advice}"
    if any(one.subject for one in findings):
        yield "A finding with a p-value is an association, which may have another cause. p is corrected for all tried."


def _examples(diagnosed: Diagnosed, finding: Finding) -> list[list[str]]:
    """A header, and rows from different cases. A long text keeps both ends, since replies go wrong at the end."""
    failures = diagnosed.failures
    results = failures.analysis.results
    cases = failures.analysis.results.cases
    trials = {results.trials[at].case: results.trials[at] for at in finding.trials[:100][::-1]}
    examples = []
    shown: dict[str, str] = {}
    for case in sorted(trials)[:_MOST_EXAMPLES]:
        row, trial = cases.rows[case], trials[case]
        inputs = [preview(row[name], "user") for name in results.inputs_of(trial.variant)]
        shown = {"input": max(inputs, key=len)} if inputs else {}
        shown |= {"expected": as_text(row[cases.expected])} if cases.expected else {}
        shown["output"] = trial.error or preview(trial.output, "assistant")
        examples.append([text if len(text) <= 260 else f"{text[:80]} … {text[-170:]}" for text in shown.values()])
    return [list(shown), *examples]
