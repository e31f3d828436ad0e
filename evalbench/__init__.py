"""Did my change make the model better, on which cases, and can I trust that?

import evalbench as eb

exp = eb.run(
    "questions.csv",
    {"plain": eb.Prompt("{{ question }}", model="local"), "mine": my_function},
    scorers=[eb.scorers.contains()],
    expected="answer",
)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalbench import agents as agents
    from evalbench import errors as errors
    from evalbench import metrics as metrics
    from evalbench import scorers as scorers
    from evalbench import suites as suites
    from evalbench._util.media import Media as Media
    from evalbench.connectors.otel import span_processor as span_processor
    from evalbench.core.scores import Score as Score
    from evalbench.data.loading import load as load
    from evalbench.diagnosis.diagnosis import Diagnosis as Diagnosis
    from evalbench.errors import EvalbenchError as EvalbenchError
    from evalbench.experiment.comparison import Comparison as Comparison
    from evalbench.experiment.dry_run import dry_run as dry_run
    from evalbench.experiment.experiment import Experiment as Experiment
    from evalbench.experiment.experiment import compare as compare
    from evalbench.experiment.history import history as history
    from evalbench.experiment.run import arun as arun
    from evalbench.experiment.run import run as run
    from evalbench.experiment.saved import clear_cache as clear_cache
    from evalbench.experiment.saved import delete_experiment as delete_experiment
    from evalbench.experiment.saved import last as last
    from evalbench.experiment.saved import load_experiment as load_experiment
    from evalbench.experiment.saved import read_parquet as read_parquet
    from evalbench.gates.expect import expect as expect
    from evalbench.labelling.labeller import label as label
    from evalbench.metrics.custom import metric as metric
    from evalbench.models.chat import achat as achat
    from evalbench.models.chat import chat as chat
    from evalbench.models.model import Model as Model
    from evalbench.models.wrap import wrap as wrap
    from evalbench.scorers.base import scorer as scorer
    from evalbench.tasks.grid import grid as grid
    from evalbench.tasks.prompt import Prompt as Prompt
    from evalbench.tasks.recorded import recorded as recorded
    from evalbench.testsets.variations import expand as expand
    from evalbench.tracing.logs import log_output as log_output
    from evalbench.tracing.logs import log_score as log_score
    from evalbench.tracing.steps import step as step
    from evalbench.tuning.improvement import Improvement as Improvement
    from evalbench.tuning.improvement import improve as improve
    from evalbench.tuning.playground.playground import playground as playground

# Each name loads on first use. pytest imports this package on every run, evals or not, to find the plugin.
_MODULES = {name: name for name in ("agents", "errors", "metrics", "scorers", "suites")}
_MEMBERS = {
    "_util.media": ["Media"],
    "experiment.comparison": ["Comparison"],
    "diagnosis.diagnosis": ["Diagnosis"],
    "experiment.dry_run": ["dry_run"],
    "testsets.variations": ["expand"],
    "experiment.experiment": ["Experiment", "compare"],
    "experiment.history": ["history"],
    "tuning.improvement": ["Improvement", "improve"],
    "experiment.run": ["arun", "run"],
    "experiment.saved": ["clear_cache", "delete_experiment", "last", "load_experiment", "read_parquet"],
    "errors": ["EvalbenchError"],
    "tracing.logs": ["log_output", "log_score"],
    "tracing.steps": ["step"],
    "core.scores": ["Score"],
    "data.loading": ["load"],
    "connectors.otel": ["span_processor"],
    "metrics.custom": ["metric"],
    "models.chat": ["achat", "chat"],
    "models.model": ["Model"],
    "models.wrap": ["wrap"],
    "scorers.base": ["scorer"],
    "tasks.grid": ["grid"],
    "tasks.prompt": ["Prompt"],
    "tasks.recorded": ["recorded"],
    "gates.expect": ["expect"],
    "labelling.labeller": ["label"],
    "tuning.playground.playground": ["playground"],
}
_HOMES = {name: module for module, names in _MEMBERS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted([*_MODULES, *_HOMES])

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'evalbench' has no attribute {name!r}")
        module = import_module(f"evalbench.{_MODULES.get(name) or _HOMES[name]}")
        globals()[name] = module if name in _MODULES else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
