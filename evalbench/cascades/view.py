"""A search's result as tables, as code and as the output of a cell."""

from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd

from evalbench._util.formats import number, percent, signed
from evalbench.analysis.analysis import Analysis
from evalbench.cascades.replay import Rule
from evalbench.cascades.search import Option, Search
from evalbench.cascades.wording import Wording
from evalbench.display.banner import banner_html, folded_html, result_html
from evalbench.display.listings import code_html
from evalbench.display.losses import losses
from evalbench.display.notes import gaps
from evalbench.display.tables import rows_html
from evalbench.tasks.prompt import Prompt
from evalbench.tuning.code import prompt_code

_MOST_ROWS = 12


def options_frame(search: Search) -> pd.DataFrame:
    names = search.analysis.results.variant_names
    proved = {search.unchanged, *search.proved}
    rows = [
        {
            "option": option.rule.name(names),
            "saving": option.saving,
            "mean": option.quality.baseline_mean + option.quality.difference,
            "difference": option.quality.difference,
            "low": option.worst,
            "proved": option in proved,
            "chosen": option is search.chosen,
            "cost": option.usage("cost")[1],
            "latency": option.usage("latency")[1],
            "handed_over": option.handed_over,
            "min_confidence": option.rule.min_confidence,
            "cases": option.cases,
        }
        for option in search.options
    ]
    return pd.DataFrame(rows).astype({"min_confidence": float}).sort_values("saving", ignore_index=True, kind="stable")


def main_options(words: Wording) -> list[list[str]]:
    """A header, then the choice, the baseline, each variant alone, and the boldest proved option of each series."""
    search = words.search
    is_rate = search.score.is_rate
    states = dict.fromkeys(search.proved, "proved") | {search.unchanged: "baseline", search.chosen: "chosen"}
    boldest = {option.rule.first: option for option in search.proved}
    promising = search.promising[:1] if search.promising else ()
    shown = dict.fromkeys([search.chosen, search.unchanged, *promising, *boldest.values(), *search.alone])

    def row(option: Option) -> list[str]:
        quality = option.quality
        return [
            words.name(option),
            percent(option.saving) if option.saving > 0 else "nothing",
            number(quality.baseline_mean + quality.difference, is_rate=is_rate),
            signed(option.worst, is_rate=is_rate),
            states.get(option, ""),
        ]

    return [["option", "saves", search.score.name, "at worst", ""], *map(row, list(shown)[:_MOST_ROWS])]


def warnings(words: Wording, pair: Analysis) -> list[str]:
    """`pair` has the baseline and the choice."""
    search = words.search
    found = losses(pair, pair.score(search.score.name), search.max_drop) if search.proved else ()
    return [*found, *words.cautions(), *gaps(pair.results, is_shared=words.is_shared)]


def rule_code(rule: Rule, names: list[str], tasks: Mapping[str, Any]) -> str:
    """Statements that set `task`. Prompts are written out, and any other task is taken from the user's own names."""
    labels = [*("first", "second")[: len(rule.first)], "then"] if rule.then is not None else ["task"]
    lines = []
    for label, variant in zip(labels, rule.variants, strict=True):
        task = tasks.get(names[variant])
        name = getattr(task, "__qualname__", "")
        if isinstance(task, Prompt):
            lines.append(prompt_code(task).replace("prompt", label, 1))
        elif name.isidentifier() and name not in labels:
            lines.append(f"{label} = {name}")
        else:
            lines.append(f"{label} = variants[{names[variant]!r}]  # The task that ran under this name.")
    if rule.min_confidence is not None:
        lines.append(f"task = eb.cascade(first, then, min_confidence={rule.min_confidence!r})")
    elif rule.then is not None:
        lines.append("task = eb.cascade([first, second], then)")
    return "\n".join(["import evalbench as eb", "", *lines])


def choice_html(words: Wording, cautions: list[str], code: str) -> str:
    from evalbench.cascades.chart import options_chart
    from evalbench.display.charts.output import inline_html

    search = words.search
    chart = inline_html(options_chart(words))
    method = " ".join(words.method(search.chosen))
    parts = [
        banner_html("better" if search.proved else "unclear", words.headline, words.explanation),
        banner_html("warning", "", " ".join(cautions)) if cautions else "",
        f'<div style="margin:12px 0 6px">{chart}</div><p>{escape(words.usage)}</p>',
        folded_html("The main options", f"{rows_html(main_options(words))}<p>{escape(method)}</p>"),
        folded_html("The choice as code", code_html(code)) if code else "",
    ]
    return result_html(parts)
