"""Ready metrics. `harness.metric(ready, name=..., floor=...)` changes the options of any of them."""

from harness.metrics.classification import f1, precision, recall
from harness.metrics.judging import judge
from harness.metrics.matching import contains, exact_match
from harness.metrics.ranking import (
    cluster_delivery,
    lookalike_rate,
    needle_recall,
    reached,
    recall_at,
    unwanted_rate,
)
from harness.metrics.trajectory import avoids_tools, max_tokens, max_turns, used_tools

__all__ = [
    "avoids_tools",
    "cluster_delivery",
    "contains",
    "exact_match",
    "f1",
    "judge",
    "lookalike_rate",
    "max_tokens",
    "max_turns",
    "needle_recall",
    "precision",
    "reached",
    "recall",
    "recall_at",
    "unwanted_rate",
    "used_tools",
]
