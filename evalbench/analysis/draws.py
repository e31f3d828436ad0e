"""Drawing outputs for people to label, and which labels may then stand for all of a variant's trials."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from evalbench._util.arrays import Flags, Floats
from evalbench.core.draws import Draw, DrawnTrial
from evalbench.core.results import Results
from evalbench.core.trial import Trial

End = TypeVar("End", float, Floats)
"""Of an interval, or of each of a bootstrap's draws."""

# Where people may have chosen what to label, this much must have a label: of a draw, and of trials that were picked.
_MOST_OF_A_DRAW = 0.85
_NEARLY_ALL = 0.95


def random_order(results: Results) -> list[list[int]]:
    """Each distinct output of each case, as the positions of the trials that gave it. The first n are the sample of n.

    An output's place follows from the output itself, so a sample outlasts a restart or a rerun.
    """
    outputs: dict[bytes, list[int]] = {}
    for position, trial in enumerate(results.trials):
        if trial.status == "ok":
            draw = hashlib.sha256(f"{results.name} {results.cases.ids[trial.case]} {trial.output_hash}".encode())
            outputs.setdefault(draw.digest(), []).append(position)
    return [outputs[draw] for draw in sorted(outputs)]


def chances_of_first(order: Sequence[Sequence[int]], size: int | None) -> dict[int, float]:
    """The trials in the first `size` outputs of the random order, each with its chance of being among them."""
    drawn = order[:size]
    return {position: len(drawn) / len(order) for output in drawn for position in output}


def draws_to_save(results: Results, name: str, chances: Mapping[int, float] | None, is_blind: bool) -> list[Draw]:
    """The record of drawing the trials at these positions or, for `None`, of handing all of them to a reviewer."""

    def essence(draw: Draw) -> tuple[object, ...]:
        trials = draw.trials and {one._replace(may_be_picked=False) for one in draw.trials}
        return draw.variant, draw.population, trials

    known = _draws_for(results, name)
    seen = [essence(draw) for draw in known]
    new = [draw for draw in _draws_of(results, name, chances, is_blind) if essence(draw) not in seen]
    return [draw for draw in known if draw not in results.draws] + new


def _draws_of(
    results: Results, name: str, chances: Mapping[int, float] | None, is_blind: bool = True
) -> Iterator[Draw]:
    drawn: dict[str, list[DrawnTrial]] = {variant: [] for variant in results.variant_names}
    for position, chance in sorted((chances or {}).items()):
        trial = results.trials[position]
        case = results.cases.ids[trial.case]
        may_be_picked = _has_label(trial, name) or not is_blind
        drawn[trial.variant].append(DrawnTrial(case, trial.repeat, chance, trial.output_hash, may_be_picked))
    for variant, trials in drawn.items():
        yield Draw(name, variant, results.population(variant), None if chances is None else tuple(trials))


def _draws_for(results: Results, name: str) -> list[Draw]:
    """Versions up to 0.2 saved no draw. They only marked each label that was given in a random sample."""
    if recorded := [draw for draw in results.draws if draw.labels == name]:
        return recorded
    marks = _marks(results, name)
    if None in marks.values():  # Format 1 drew its samples in another order.
        marked = [at for at, is_random in marks.items() if is_random is not False]
        answered = sum(trial.status == "ok" for trial in results.trials)
        return list(_draws_of(results, name, dict.fromkeys(marked, len(marked) / answered)))
    if not any(marks.values()):
        return []
    order = random_order(results)
    size = max(end for end, output in enumerate(order, 1) if any(map(marks.get, output)))
    return list(_draws_of(results, name, chances_of_first(order, size)))


def _marks(results: Results, name: str) -> dict[int, bool | None]:
    """For each trial that has a label, by position: whether that was given in a random sample."""
    labelled = {at: results.trials[at] for at in np.flatnonzero(results.table.results_of(name).flags(bool)).tolist()}
    return {at: trial.scored[name].is_random for at, trial in labelled.items() if _has_label(trial, name)}


def _has_label(trial: Trial, name: str) -> bool:
    result = trial.scored.get(name)
    return result is not None and any(score.value is not None for score in result.scores.values())


@dataclass(frozen=True)
class DrawnSample:
    """The trials that a mean of labels rests on, labelled or skipped. Arrays are cases × variants × repeats."""

    chances: Floats
    """Of being drawn, and 0 for a trial that is not in the sample."""
    unexplained: Flags
    """Those without a label, in a sample where people may have chosen what to label. They could be anything."""

    def weights(self, has_value: Flags, is_ok: Flags, has_failed: Flags) -> Floats:
        """How many trials each one stands for. Outputs stand only for outputs, and failed trials for failed ones."""
        counted = has_value & (self.chances > 0)
        outputs = np.divide(1, self.chances, out=np.zeros(self.chances.shape), where=counted)
        can_count = counted.any(axis=(0, 2), keepdims=True) | ~is_ok.any(axis=(0, 2), keepdims=True)
        failures = (has_value & has_failed & can_count).astype(float)
        return _scaled(outputs, is_ok) + _scaled(failures, has_failed)

    def widened(self, interval: tuple[End, End], variant: int, extremes: tuple[float, float]) -> tuple[End, End]:
        """To hold whatever labels the `unexplained` trials would get."""
        share = self.unexplained[:, variant].sum() / max(np.count_nonzero(self.chances[:, variant]), 1)
        return with_unknown_share(interval, float(share), extremes)


def with_unknown_share(interval: tuple[End, End], share: float, extremes: tuple[float, float]) -> tuple[End, End]:
    low, high = interval
    lowest, highest = extremes
    return low + (lowest - low) * share, high + (highest - high) * share


def _scaled(weights: Floats, whole: Flags) -> Floats:
    """So that each variant's add up to its number of trials in the `whole`."""
    totals = weights.sum(axis=(0, 2), keepdims=True)
    return np.asarray(weights * whole.sum(axis=(0, 2), keepdims=True) / np.where(totals, totals, 1))


class _Option(NamedTuple):
    """A sample that a variant's mean could rest on. `chances` are by the trial's position."""

    chances: dict[int, float]
    least_share: float
    """How much of it must have a label. With 0, those that have one are a random part of it."""


def drawn_sample(results: Results, name: str) -> DrawnSample:
    """For each variant, the sample with the most labels among those that have enough."""
    labelled = {at: is_random is not False for at, is_random in _marks(results, name).items()}
    chances = np.zeros(len(results.trials))
    unexplained = np.zeros(len(results.trials), dtype=bool)
    draws = _draws_for(results, name)
    for variant in results.variant_names:
        options = _options(results, variant, [draw for draw in draws if draw.variant == variant], labelled)
        options.sort(key=lambda one: (-len(labelled.keys() & one.chances.keys()), len(one.chances), one.least_share))
        for option in options:
            given = labelled.keys() & option.chances.keys()
            if given and len(given) >= option.least_share * len(option.chances):
                chances[list(option.chances)] = list(option.chances.values())
                unexplained[list(option.chances.keys() - given)] = option.least_share > 0
                break
    return DrawnSample(chances.reshape(results.shape), unexplained.reshape(results.shape))


def _options(results: Results, variant: str, draws: Sequence[Draw], labelled: Mapping[int, bool]) -> list[_Option]:
    """A draw holds while the variant has the same trials, and the drawn ones have the same outputs.

    A label is impartial if it was given blind in a random sample, to an output that had none when it was drawn. A draw
    with only such labels may be any part done. In another they may be just the failures, so most must be there.
    """
    answered = (trial for trial in results.trials_of(variant) if trial.status == "ok")
    everything = {results.position(trial.case, variant, trial.repeat): 1.0 for trial in answered}
    options = [_Option(everything, _NEARLY_ALL)]
    population = results.population(variant)
    cases = {id: at for at, id in enumerate(results.cases.ids)}
    samples = []
    impartial = set[int]()
    for draw in (draw for draw in draws if draw.population == population):
        if draw.trials is None:
            options.append(_Option(everything, _MOST_OF_A_DRAW))
            continue
        drawn = {results.position(cases[one.case], variant, one.repeat): one for one in draw.trials}
        if all(results.trials[at].output_hash == one.output_hash for at, one in drawn.items()):
            samples.append({at: one.chance for at, one in drawn.items()})
            impartial.update(at for at, one in drawn.items() if labelled.get(at) and not one.may_be_picked)
    for chances in samples:
        given = labelled.keys() & chances.keys()
        if given <= impartial:
            options.append(_Option(chances, 0))
        elif sum(labelled[at] for at in given) > len(given) / 2:
            options.append(_Option(chances, _MOST_OF_A_DRAW))
        else:
            options.append(_Option(chances, _NEARLY_ALL))
    return options
