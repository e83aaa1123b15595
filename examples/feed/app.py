"""A personal news feed: prefilter, score in batches with a model, blend with popularity, rank."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MAX_AGE_HOURS = 48
BATCH_SIZE = 6
FEED_SIZE = 4


@dataclass(frozen=True)
class Article:
    id: str
    section: str
    headline: str
    age_hours: int
    popularity: float  # from 0 to 1


@dataclass(frozen=True)
class Reader:
    interest: str
    section: str


@dataclass(frozen=True)
class Step:
    """The ids that one step passed on, and why it dropped the others."""

    name: str
    kept: list[str]
    dropped: dict[str, str]


@dataclass(frozen=True)
class Feed:
    delivered: list[str]
    trace: list[Step]


Scorer = Callable[[str, list[Article]], dict[str, float]]


def load_articles(path: Path) -> list[Article]:
    return [Article(**json.loads(line)) for line in path.read_text(encoding="utf-8").splitlines()]


def build_feed(reader: Reader, articles: list[Article], scorer: Scorer) -> Feed:
    rejected = {article.id: reason for article in articles if (reason := rejection(reader, article))}
    candidates = [article for article in articles if article.id not in rejected]

    scores = {}
    for start in range(0, len(candidates), BATCH_SIZE):
        scores |= scorer(reader.interest, candidates[start : start + BATCH_SIZE])

    # An article that the model did not score competes on popularity alone.
    ranked = sorted(candidates, key=lambda article: -blend(scores.get(article.id, 0), article.popularity))
    delivered = [article.id for article in ranked[:FEED_SIZE]]
    cut = {article.id: "outranked" if article.id in scores else "no score" for article in ranked[FEED_SIZE:]}
    trace = [
        Step("prefilter", [article.id for article in candidates], rejected),
        Step("rank", delivered, cut),
    ]
    return Feed(delivered, trace)


def rejection(reader: Reader, article: Article) -> str | None:
    if article.section != reader.section:
        return "other section"
    if article.age_hours > MAX_AGE_HOURS:
        return "too old"
    return None


def blend(score: float, popularity: float) -> float:
    return 0.8 * score / 9 + 0.2 * popularity
