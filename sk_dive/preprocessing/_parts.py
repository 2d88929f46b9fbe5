"""The encodings of a column that need no targets.

Each gives a block of outputs, whose names are the column's and one of ``suffixes``.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from sk_dive._data.types import Array
from sk_dive.preprocessing._cells import Labels
from sk_dive.preprocessing._levels import Holders

#: Scaled values approach this and never pass it.
LIMIT = 3.0
#: The calendar's cycles, in seconds.
_PERIODS = {"day": 86_400.0, "week": 604_800.0, "year": 31_556_952.0}
#: Sines are rounded, or trees would split on last bits that differ between libraries.
CYCLE_DECIMALS = 9
#: Chinese and Japanese have no spaces, so there each character is a word.
_CJK = "\u3040-\u9fff"
_WORD = rf"[{_CJK}]|[^\W{_CJK}]+"
#: The most distinct texts that are studied, words that are kept, and outputs.
_MAX_TEXTS, _MAX_WORDS, _MAX_TOPICS = 20_000, 10_000, 128


def soft_clip(values: Array) -> Array:
    """Compute ``x / sqrt(1 + (x / 3)²)``, which keeps the order of outliers."""
    values = np.clip(values, -1e100, 1e100)
    return values / np.sqrt(1 + (values / LIMIT) ** 2)


def quantiles(values: Array, weight: Array, shares: list[float]) -> Array:
    """Return the least values that have these shares of the weight at or below them."""
    order = np.argsort(values)
    below = np.cumsum(weight[order])
    # The margin keeps rounding, and so the order of the samples, from breaking a tie.
    wanted = np.multiply(shares, below[-1] * (1 - 1e-10))
    return values[order[np.searchsorted(below, wanted)]]


@dataclass(frozen=True, eq=False)
class Numbers:
    """A value, scaled and clipped, and a flag for gaps if the fit saw any."""

    center: float
    scale: float
    flag: bool
    continuous: bool

    @classmethod
    def fit(cls, values: Array, weight: Array) -> Self:
        """Fit the median and the interquartile range of the finite values."""
        finite = np.isfinite(values)
        if not finite.any():
            return cls(0.0, np.inf, False, False)
        flag = bool(np.isnan(values).any())
        values, weight = values[finite], weight[finite]
        low, center, high = quantiles(values, weight, [0.25, 0.5, 0.75]).tolist()
        scale, other = high - low, values != center
        if not other.any():
            scale = np.inf
        elif not scale:  # Most values are equal, so the others set the unit.
            scale = quantiles(abs(values[other] - center), weight[other], [0.5]).item()
        between = (values > values.min()) & (values < values.max())
        return cls(center, scale, flag, bool(between.any()))

    @property
    def varies(self) -> bool:
        """Whether the fit saw two different values, or a value and a gap."""
        return self.flag or self.scale < np.inf

    @property
    def suffixes(self) -> list[str]:
        """The ends of the outputs' names."""
        return ["", "_missing"] if self.flag else [""]

    def transform(self, values: Array) -> Array:
        """Compute the outputs, in which a gap is the median."""
        scaled = _scaled(values, self.center, self.scale)
        return np.c_[scaled, np.isnan(values)] if self.flag else scaled[:, None]


@dataclass(frozen=True, eq=False)
class Vectors:
    """Each place of a vector as a number, and one flag for gaps if the fit saw any."""

    center: Array
    scale: Array
    flag: bool

    @classmethod
    def fit(cls, values: Array, weight: Array) -> Self:
        """Fit vectors of shape (n_samples, width)."""
        each = [Numbers.fit(column, weight) for column in values.T]
        center, scale = np.array([(part.center, part.scale) for part in each]).T.copy()
        return cls(center, scale, any(part.flag for part in each))

    @property
    def varies(self) -> bool:
        """Whether the fit saw two different vectors."""
        return bool(np.isfinite(self.scale).any())

    @property
    def suffixes(self) -> list[str]:
        """The ends of the outputs' names."""
        return [f"_{i}" for i in range(len(self.center))] + ["_missing"] * self.flag

    def transform(self, values: Array) -> Array:
        """Compute the outputs, in which a gap is the median."""
        scaled = _scaled(values, self.center, self.scale)
        return np.c_[scaled, np.isnan(values).any(axis=1)] if self.flag else scaled


def _scaled(values: Array, center: float | Array, scale: float | Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = soft_clip((values - center) / scale)
    scaled[np.isnan(scaled)] = 0
    return scaled


@dataclass(frozen=True, eq=False)
class Cycles:
    """The sine and cosine of a time's place in the day, the week and the year."""

    periods: dict[str, float]

    @classmethod
    def fit(cls, seconds: Array) -> Self:
        """Keep the cycles that the times go round, and within which they vary."""
        seconds = seconds[np.isfinite(seconds)]
        span = np.ptp(seconds) if len(seconds) else 0
        periods = _PERIODS.items()
        return cls({k: p for k, p in periods if span >= p and np.ptp(seconds % p)})

    @property
    def suffixes(self) -> list[str]:
        """The ends of the outputs' names."""
        return [f"_{name}_{wave}" for wave in ("sin", "cos") for name in self.periods]

    def transform(self, seconds: Array) -> Array:
        """Compute the outputs, which are 0 for a gap."""
        periods = np.array(list(self.periods.values()))
        angle = seconds[:, None] % periods / periods * (2 * np.pi)
        waves = np.hstack([np.sin(angle), np.cos(angle)])
        return np.nan_to_num(waves).round(CYCLE_DECIMALS)


@dataclass(frozen=True, eq=False)
class Indicators:
    """One output a level, which is 1 for that level and 0 for any other."""

    levels: list[str]

    @classmethod
    def fit(cls, labels: Labels, weight: Array, most: int, allowed: Array) -> Self:
        """Keep the ``most`` heaviest levels among those that are allowed."""
        total = np.bincount(labels.codes, weight).astype(np.float32) * allowed
        heaviest = np.sort(np.argsort(-total, kind="stable")[:most])
        return cls([labels.levels[i] for i in heaviest if allowed[i]])

    @property
    def suffixes(self) -> list[str]:
        """The ends of the outputs' names."""
        return [f"_{level or 'missing'}" for level in self.levels]

    def transform(self, labels: Labels) -> Array:
        """Compute the outputs."""
        return labels.places(self.levels)[:, None] == np.arange(len(self.levels))


@dataclass(frozen=True, eq=False)
class Topics:
    """Latent semantic analysis: a text's words on their leading singular directions."""

    words: list[str]
    #: Of shape (n_words, n_topics), with each word's rarity multiplied in.
    directions: Array

    @staticmethod
    def vocabulary(labels: Labels, holders: Holders) -> list[str]:
        """Return the commonest words that several hold, and that some text lacks."""
        counter = _word_counter()
        try:
            counter.fit(_evenly(labels.levels, _MAX_TEXTS))
        except ValueError:  # There is no word at all.
            return []
        words = counter.get_feature_names_out()
        has = words_in(labels.levels, words.tolist())
        n_texts = has.sum(axis=0)
        useful = holders.shared(labels, has) & (n_texts < sum(map(bool, labels.levels)))
        commonest = np.argsort(-n_texts * useful, kind="stable")[:_MAX_WORDS]
        return sorted(words[commonest[useful[commonest]]])

    @classmethod
    def fit(cls, labels: Labels, words: list[str]) -> Self:
        """Fit the distinct texts, of which only these words count."""
        texts = _evenly(labels.levels, _MAX_TEXTS)
        present = words_in(texts, words)
        rarity = 1 + np.log(len(texts) / present.sum(axis=0))
        tf_idf = normalize(present @ sparse.diags(rarity))
        width = min(_MAX_TOPICS, *tf_idf.shape)
        _, size, directions = randomized_svd(tf_idf, width, n_iter=3, random_state=0)
        directions = directions[size > 1e-6 * size[0]].T * rarity[:, None]
        return cls(words, directions.astype("f4"))

    @property
    def suffixes(self) -> list[str]:
        """The ends of the outputs' names."""
        return [f"_topic{index}" for index in range(self.directions.shape[1])]

    def transform(self, labels: Labels) -> Array:
        """Compute outputs of length 2, so that a text counts for a few numbers."""
        topics = words_in(labels.levels, self.words) @ self.directions
        return 2 * normalize(topics)[labels.codes]


def words_in(texts: list[str], words: list[str]) -> sparse.csr_array:
    """Mark the words that each text has, in a (n_texts, n_words) matrix."""
    if not words:
        return sparse.csr_array((len(texts), 0))
    return sparse.csr_array(_word_counter(vocabulary=words).transform(texts))


def mean_words(texts: list[str]) -> float:
    """Estimate how many words, between spaces, a text has."""
    pattern = rf"[{_CJK}]|[^\s{_CJK}]+"
    return float(np.mean([len(re.findall(pattern, t)) for t in _evenly(texts, 200)]))


def _evenly(texts: list[str], most: int) -> list[str]:
    return texts[:: -(-len(texts) // most)]


def _word_counter(**params: object) -> CountVectorizer:
    return CountVectorizer(token_pattern=_WORD, binary=True, dtype=float, **params)
