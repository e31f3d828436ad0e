"""Figures that are computed over a whole data set, such as macro F1. Pass them where you pass scorers.

eb.run(data, variants, [eb.metrics.f1(), eb.metrics.percentile("latency", 95)], expected="team")

Each gets an interval and a paired verdict, and a failed trial counts as the worst answer that it could have given.
"""

from evalbench.metrics.auc import auc
from evalbench.metrics.classification import f1, precision, recall
from evalbench.metrics.correlation import correlation
from evalbench.metrics.custom import metric
from evalbench.metrics.percentile import percentile
from evalbench.metrics.translation import bleu, chrf

__all__ = ["auc", "bleu", "chrf", "correlation", "f1", "metric", "percentile", "precision", "recall"]
