"""Built-in scorers. Pass them to `run` or to `Experiment.score`, or call one to try it out.

eb.run(data, task, scorers=[eb.scorers.exact(), eb.scorers.levenshtein()])
eb.scorers.contains()(output="It is Paris.", expected="Paris")
"""

from evalbench.scorers.base import Scorer
from evalbench.scorers.matching import contains, exact, regex
from evalbench.scorers.similarity import levenshtein

__all__ = ["Scorer", "contains", "exact", "levenshtein", "regex"]
