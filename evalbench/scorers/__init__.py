"""Built-in scorers. Pass them to `run` or to `Experiment.score`, or call one to try it out.

eb.run(data, task, scorers=[eb.scorers.exact(), eb.scorers.levenshtein()])
eb.scorers.contains()(output="It is Paris.", expected="Paris")
"""

from evalbench.scorers.base import Scorer
from evalbench.scorers.choices.scorer import multiple_choice
from evalbench.scorers.combined import weighted
from evalbench.scorers.formulas.scorer import math
from evalbench.scorers.judges.judge import judge
from evalbench.scorers.judges.questions import choice, level, yes_no
from evalbench.scorers.judges.ready_made import correctness, faithfulness, relevance, rubric, safety
from evalbench.scorers.limits import length, max_cost, max_latency
from evalbench.scorers.matching import contains, contains_all, contains_any, contains_none, exact, regex
from evalbench.scorers.meaning import more_similar, semantic
from evalbench.scorers.numbers import number
from evalbench.scorers.privacy import no_pii
from evalbench.scorers.ranking import mrr, ndcg, precision_at, recall_at
from evalbench.scorers.similarity import edit_distance, levenshtein, token_f1
from evalbench.scorers.structured import json_match, json_schema, precision_recall, valid_json
from evalbench.scorers.tools import forbidden_tools, max_steps, tool_arguments, tool_sequence, tools_called

__all__ = [
    "Scorer",
    "choice",
    "contains",
    "contains_all",
    "contains_any",
    "contains_none",
    "correctness",
    "edit_distance",
    "exact",
    "faithfulness",
    "forbidden_tools",
    "json_match",
    "json_schema",
    "judge",
    "length",
    "level",
    "levenshtein",
    "math",
    "max_cost",
    "max_latency",
    "max_steps",
    "more_similar",
    "mrr",
    "multiple_choice",
    "ndcg",
    "no_pii",
    "number",
    "precision_at",
    "precision_recall",
    "recall_at",
    "regex",
    "relevance",
    "rubric",
    "safety",
    "semantic",
    "token_f1",
    "tool_arguments",
    "tool_sequence",
    "tools_called",
    "valid_json",
    "weighted",
    "yes_no",
]
