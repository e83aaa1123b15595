from pathlib import Path

import harness
from examples.feed import scoring
from examples.feed.app import FEED_SIZE, Reader, build_feed, load_articles
from harness import metrics

ARTICLES = load_articles(Path(__file__).parents[2] / "fixtures/feed/articles.jsonl")


@harness.suite(
    cases="fixtures/feed/readers.jsonl",
    metrics=[
        metrics.recall_at(FEED_SIZE),
        metrics.unwanted_rate(FEED_SIZE),
        metrics.needle_recall(FEED_SIZE),
        metrics.lookalike_rate(FEED_SIZE),
        metrics.cluster_delivery(FEED_SIZE),
        metrics.reached("prefilter"),
    ],
    variants={
        "positional": {"scorer": scoring.positional},
        "guarded": {"scorer": scoring.guarded},
        "by_id": {"scorer": scoring.by_id},
    },
)
def feed(case, scorer):
    result = build_feed(Reader(**case.input), ARTICLES, scorer)
    for step in result.trace:
        harness.stage(step.name, step.kept, step.dropped)
    return result.delivered
