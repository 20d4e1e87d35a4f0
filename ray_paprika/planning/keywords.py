"""Keywords: which ones set a plan apart, and how many of them a plan uses."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """Enough to make an English singular and its plural equal: berry and berries, tomato and tomatoes."""
    if (with_i := re.sub(r"(?<=..)(ies|ie|y)$", "i", word)) != word:
        return with_i
    return re.sub(r"(?<=..)(es|e|(?<!s)s)$", "", word)


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


@lru_cache(maxsize=1 << 16)
def stemmed(text: str) -> str:
    """Stems between spaces, so that a substring test matches whole words only."""
    return f" {' '.join(map(stem, words(text)))} "


@lru_cache(maxsize=1 << 16)
def content_stems(text: str) -> frozenset[str]:
    """Of the words that name a thing or an action."""
    stop_words = _stop_words()
    return frozenset(stem(word) for word in words(text) if word.isalpha() and word not in stop_words)


def subject_words(objective: str) -> list[str]:
    """What an objective is about. Its first word is the verb, for which an article often has another."""
    return [word for word in words(objective)[1:] if word.isalpha() and word not in _stop_words()]


def _stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import, and scoring needs none

    return ENGLISH_STOP_WORDS


def unused_keywords(keywords: Sequence[str], steps: Sequence[str]) -> list[str]:
    text = "|".join(map(stemmed, steps))
    return [keyword for keyword in keywords if stemmed(keyword) not in text]


def keyword_coverage(keywords: Sequence[str], steps: Sequence[str]) -> float:
    """The share of the keywords, of which there must be one, that some step mentions."""
    return 1 - len(unused_keywords(keywords, steps)) / len(keywords)


def distinctive_words(
    steps: Sequence[str], peers: Sequence[Sequence[str]], objective: str, count: int
) -> list[str]:
    """The words that `steps` uses most and other plans for its objective least, by tf-idf.

    They come in alphabetical order, which gives away nothing about the order of the steps.
    """
    used = [word for word in words(" ".join(steps)) if word.isalpha() and len(word) > 2]
    # A step opens with its verb, and keywords are mostly materials.
    verbs = {word for plan in [steps, *peers] for step in plan for word in words(step)[:1]}
    left_out = verbs | _stop_words()
    spelling = {stem(word): word for word in used if word not in left_out}
    uses = Counter(map(stem, used))
    peers_using = Counter(root for peer in peers for root in set(stemmed(" ".join(peer)).split()))
    weights = {}
    for root in spelling:
        is_usual = 2 * peers_using[root] > len(peers) or root in stemmed(objective).split()
        if not is_usual:
            rarity = math.log((len(peers) + 1) / (peers_using[root] + 0.5))
            weights[root] = (1 + math.log(uses[root])) * rarity
    best = sorted(weights, key=lambda root: (-weights[root], -len(root), root))[:count]
    return sorted(spelling[root] for root in best)
