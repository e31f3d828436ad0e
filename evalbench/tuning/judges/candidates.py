"""A candidate: a judge with what it has been taught so far."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evalbench._util.secrets import redact_code
from evalbench._util.values import as_text
from evalbench.core.cases import Cases
from evalbench.core.identity import digests, folded
from evalbench.errors import ModelError
from evalbench.scorers.judges.judge import judge
from evalbench.scorers.judges.teaching import Teaching
from evalbench.tasks.tuned import Tuned
from evalbench.tracing.logs import log_output
from evalbench.tracing.trace import paying_trace
from evalbench.tuning.candidates import Terms
from evalbench.tuning.code import judge_code
from evalbench.tuning.judges.labels import STATE, Verdicts
from evalbench.tuning.showing import quoted_in


def verdict_of(state: Mapping[str, Any], *, scorer: judge, verdicts: Verdicts) -> str:
    """The judge's value before any threshold is logged, so that another threshold can be found from the trials."""
    paying_trace().origin.is_judge = True
    [score] = scorer.ask(state).values()
    if score.error:
        raise ModelError(score.error)
    log_output("value", (score.metadata or {}).get("value", score.value))
    log_output("reason", score.reason)
    return verdicts.of_score(score.value)


@dataclass(frozen=True, eq=False)
class JudgeCandidate:
    original: judge
    verdicts: Verdicts
    teaching: Teaching
    name: str = "original"
    reason: str = ""

    terms = Terms("judge", ".judge", "label", "independent group", "call align again", fits_findings=False)
    reads = (STATE,)

    def taught(self, name: str, reason: str, **changes: Any) -> "JudgeCandidate":
        return replace(self, teaching=replace(self.teaching, **changes), name=name, reason=reason)

    @cached_property
    def result(self) -> judge:
        return (
            self.original if self.teaching is self.original.teaching else self.original.replace(**vars(self.teaching))
        )

    @cached_property
    def task(self) -> Tuned:
        values = {"scorer": self.result, "verdicts": self.verdicts}
        return Tuned.of(verdict_of, values, {"judge": redact_code(f"{self.original!r}\n{self.texts['']}")})

    @property
    def texts(self) -> dict[str, str]:
        teaching = self.teaching
        lines = [self.verdicts.question.text]
        if teaching.guidelines:
            lines.append(f"Guidelines: {teaching.guidelines}")
        if teaching.threshold is not None:
            lines.append(f"Threshold: yes from {teaching.threshold:g}")
        for example in teaching.examples:
            shown = " · ".join(f"{name}: {as_text(value)}" for name, value in example["state"].items())
            reason = f" ({example['reason']})" if example.get("reason") else ""
            lines.append(f"Example: {shown} → {example['answer']}{reason}")
        return {"": "\n".join(lines)}

    @property
    def picks_cases(self) -> bool:
        return self.name == "examples"

    def shows(self, cases: Cases) -> set[int]:
        examples = set(_keys([example["state"] for example in self.teaching.examples]))
        shown = {case for case, key in enumerate(_keys(cases.column(STATE))) if key in examples}
        return shown | quoted_in(self.teaching.guidelines, cases, self.reads)

    def code(self, *, shows_address: bool) -> str:
        return judge_code(self.result, shows_address=shows_address)


def _keys(states: list[Mapping[str, Any]]) -> list[str]:
    return digests([{STATE: folded(dict(state))} for state in states], [STATE])
