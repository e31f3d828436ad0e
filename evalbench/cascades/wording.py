"""A search's result in plain sentences."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from evalbench._util.formats import dollars, duration, number, percent
from evalbench._util.names import count, listing
from evalbench.analysis.analysis import Analysis
from evalbench.analysis.summary import mean_of
from evalbench.cascades.search import Option, Search
from evalbench.display.losses import amount, what_people_say
from evalbench.errors import EvalbenchError

_LEADERBOARD_DROP = 0.02
"""As a share of the score's range."""


@dataclass
class Wording:
    """`names` are those of the variants, as the reader may see them.

    What `is_shared` is for a reader who knows neither Python nor the scorers' names.
    """

    search: Search
    names: list[str]
    is_shared: bool = False

    @property
    def headline(self) -> str:
        search = self.search
        chosen = search.chosen
        if chosen is not search.unchanged:
            setup = self.name(chosen) if chosen.rule.then is None else f"Asking {self.short_name(chosen)}"
            return f"{setup} {self._saves(chosen)}, and {self._risk(chosen)}."
        cheaper = "cheaper" if search.measure == "cost" else "faster"
        if search.cheaper or search.rejected:
            return f"Keep {self._baseline}: nothing {cheaper} is proved to be within {self._limit} of it."
        return f"Keep {self._baseline}: no other variant is known to be {cheaper}."

    @property
    def explanation(self) -> str:
        option = self.search.considered
        name = self.short_name(option) if option.rule.then is None else f"“{self.short_name(option)}”"
        people = what_people_say(self.search.labelled, self._baseline, name)
        return " ".join(filter(None, [self._reason, *people, *self.about_baseline()]))

    def about_baseline(self) -> Iterator[str]:
        """Where people's labels moved it, or put it in doubt."""
        search = self.search
        if search.leader != search.baseline:
            score = search.score
            figure = number(mean_of(search.analysis, score, search.leader).mean, is_rate=score.is_rate)
            yield (
                f"{self.names[search.leader]} does best by the automatic check, at {figure}, but people clearly prefer "
                f"another, so the comparison is with {self._baseline}."
            )
        if search.disputed:
            disputed = listing([self.names[at] for at in search.disputed])
            yield f"People's labels disagree on whether {self._baseline} is better than {disputed}."

    @property
    def _reason(self) -> str:
        search = self.search
        if search.chosen is not search.unchanged:
            return self._how_it_works(search.chosen)
        if search.promising:
            option, cases = search.promising
            return (
                f"The most promising option is “{self.name(option)}”, which {self._saves(option)}. About {cases:,} "
                f"cases would settle it, if they are like these {option.cases:,}."
            )
        if search.cheaper:
            return "These cases suggest a larger loss, so more cases are unlikely to help."
        if search.rejected:
            return f"People score {listing([self.names[at] for at in search.rejected])} clearly lower."
        if search.unpriced:
            return f"The {search.measure} of {listing([self.names[at] for at in search.unpriced])} is unknown."
        return ""

    @property
    def usage(self) -> str:
        """The cost and the latency of a change, as far as they are known."""
        if not self.search.proved:
            return ""
        cost = self.search.chosen.usage("cost")
        latency = self.search.chosen.usage("latency")
        parts = []
        if cost[0] > 0 and not math.isnan(cost[1]):
            parts.append(f"1,000 trials cost {dollars(cost[1] * 1000)} in place of {dollars(cost[0] * 1000)}.")
        if sum(latency) >= 0.001 and duration(latency[0]) != duration(latency[1]):
            parts.append(f"The mean latency is {duration(latency[1])} in place of {duration(latency[0])}.")
        return " ".join(parts)

    def cautions(self) -> Iterator[str]:
        search = self.search
        score = search.score
        if search.unpriced:
            unpriced = listing([self.names[at] for at in search.unpriced])
            yield f"Left out, because the {search.measure} is unknown: {unpriced}."
        if search.rejected:
            rejected = listing([self.names[at] for at in search.rejected])
            yield f"Left out, because people score it clearly lower than {self._baseline}: {rejected}."
        if not search.proved and search.can_cascade and search.without_confidence:
            unsure = listing([self.names[at] for at in search.without_confidence])
            yield f"No threshold was tried for {unsure}, because no confidence was recorded as a number."
        if search.measure == "cost" and search.unchanged.usage("cost")[0] == 0:
            way_on = "" if self.is_shared else " To save time instead, pass save='latency'."
            yield f"{self._baseline} costs nothing.{way_on}"
        if not search.can_cascade:
            yield f"No cascade was tried, because its {score.name} cannot be told from that of its parts."
        elif search.with_tools:
            callers = listing([self.names[at] for at in search.with_tools])
            yield f"Not tried as a first step, because handing over does not undo calls of tools: {callers}."
        if score.metric is None and score.bounds != score.extremes:
            yield f"{score.name} has no fixed range, so this assumes that no case is worse than the worst one seen."
        if search.analysis.error_gaps(score).any():
            yield "Errors left some trials without a score. They count against the change."

    def method(self, option: Option) -> Iterator[str]:
        search = self.search
        tried = sum(map(len, search.series))
        if tried:
            ways = f"{count(tried, 'way')} to save {'money' if search.measure == 'cost' else 'time'}"
            yield (
                f"{ways} {'was' if tried == 1 else 'were'} checked against a limit of {self._limit}. The chance of "
                "recommending anything that loses more is at most 1 in 20."
            )
        if option.rule.then is not None:
            yield "The figures for handing over are put together from the recorded answers of each step."

    def name(self, option: Option) -> str:
        return option.rule.name(self.names)

    def short_name(self, option: Option) -> str:
        firsts = " and ".join(self.names[at] for at in option.rule.first)
        return firsts if option.rule.then is None else f"{firsts} first"

    @property
    def _baseline(self) -> str:
        return self.names[self.search.baseline]

    @property
    def _limit(self) -> str:
        return amount(self.search.max_drop, self.search.score)

    def _saves(self, option: Option) -> str:
        if option.saving == 1:
            return f"saves all the {self.search.measure} of {self._baseline}"
        share = percent(option.saving)
        saves = f"costs {share} less" if self.search.measure == "cost" else f"takes {share} less time"
        return f"{saves} than {self._baseline}"

    def _risk(self, option: Option) -> str:
        score = self.search.score
        size = "no" if option.low >= 0 else f"at most {amount(option.low, score)}"
        if not self.is_shared:
            return f"is {size} worse on {score.name}"
        return f"is {size} worse {'by an automatic check' if self.search.labelled else 'in quality'}"

    def _how_it_works(self, option: Option) -> str:
        rule = option.rule
        if rule.then is None:
            return f"It takes the place of {self._baseline}, with no handing over."
        if rule.min_confidence is None:
            when = "they give different answers"
        elif rule.min_confidence == 0:
            when = "it fails or gives no confidence"
        else:
            when = f"its confidence is under {rule.min_confidence}"
        return f"When {when}, {self._baseline} answers instead. That is {percent(option.handed_over)} of the time."


def leaderboard_advice(analysis: Analysis) -> str:
    """On the primary score, against the leader. There is none where the search would be slow or could say nothing."""
    score = analysis.primary
    if score is None or score.bounds != score.extremes or score.is_custom_metric or analysis.is_interim:
        return ""
    max_drop = _LEADERBOARD_DROP * (score.extremes[1] - score.extremes[0])
    try:
        search = Search(analysis.whole, max_drop)
    except EvalbenchError:  # Such as an unknown price, or outputs that cannot be read. The ranking stands.
        return ""
    if not search.cheaper:
        return ""
    words = Wording(search, analysis.results.variant_names)
    found = words.headline
    if not search.proved:
        found = f"Nothing cheaper than {words.name(search.unchanged)} is proved to be within {amount(max_drop, score)}."
    found = " ".join([found, *words.about_baseline()])
    return found if analysis.is_shared else f"{found} See exp.cheapest({max_drop:g})."
