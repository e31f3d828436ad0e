"""Did my change make the model better, on which cases, and can I trust that?

import evalbench as eb

exp = eb.run(
    "questions.csv",
    {"plain": eb.Prompt("{{ question }}", model="local"), "mine": my_function},
    scorers=[eb.scorers.contains()],
    expected="answer",
)
"""

from evalbench import scorers
from evalbench.api.comparison import Comparison
from evalbench.api.experiment import Experiment, compare
from evalbench.api.history import history
from evalbench.api.running import arun, run
from evalbench.api.saved import clear_cache, delete_experiment, last, load_experiment, read_parquet
from evalbench.core import errors
from evalbench.core.errors import EvalbenchError
from evalbench.core.scope import log_output, log_score
from evalbench.core.trial import Score
from evalbench.data.loading import load
from evalbench.models.chat import achat, chat
from evalbench.models.model import Model
from evalbench.models.wrap import wrap
from evalbench.scorers.base import scorer
from evalbench.tasks.grid import grid
from evalbench.tasks.prompt import Prompt
from evalbench.tasks.recorded import recorded

__all__ = [
    "Comparison",
    "EvalbenchError",
    "Experiment",
    "Model",
    "Prompt",
    "Score",
    "achat",
    "arun",
    "chat",
    "clear_cache",
    "compare",
    "delete_experiment",
    "errors",
    "grid",
    "history",
    "last",
    "load",
    "load_experiment",
    "log_output",
    "log_score",
    "read_parquet",
    "recorded",
    "run",
    "scorer",
    "scorers",
    "wrap",
]
