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

#: Scaled values approach this and never pass it.
LIMIT = 3.0
#: The calendar's cycles, in seconds.
_PERIODS = {"day": 86_400.0, "week": 604_800.0, "year": 31_556_952.0}
#: Sines are rounded, or trees would split on last bits that differ between libraries.
CYCLE_DECIMALS = 9
#: Chinese and Japanese have no spaces, so there each character is a word.
_CJK = "\u3040-\u9fff"
_WORD = rf"[{_CJK}]|[^\W{_CJK}]+"
_MAX_TEXTS, _MAX_WORDS, _MAX_TOPICS = 20_000, 10_000, 32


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
    def suffixes(self) -> list[str]:
        """The ends of the outputs' names."""
        return ["", "_missing"] if self.flag else [""]

    def transform(self, values: Array) -> Array:
        """Compute the outputs, in which a gap is the median."""
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = soft_clip((values - self.center) / self.scale)
        scaled[np.isnan(scaled)] = 0
        return np.c_[scaled, np.isnan(values)] if self.flag else scaled[:, None]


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
    def fit(cls, labels: Labels, weight: Array, most: int, least: float = 0) -> Self:
        """Keep the ``most`` heaviest levels among those that weigh ``least``."""
        total = np.bincount(labels.codes, weight).astype(np.float32)
        heaviest = np.sort(np.argsort(-total, kind="stable")[:most])
        return cls([labels.levels[i] for i in heaviest if total[i] >= least])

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

    @classmethod
    def fit(cls, labels: Labels) -> Self | None:
        """Fit the distinct texts, or return None unless they are free text."""
        texts = labels.levels[:: -(-len(labels.levels) // _MAX_TEXTS)]
        some = texts[:: -(-len(texts) // 200)]
        if np.mean([len(re.findall(rf"[{_CJK}]|[^\s{_CJK}]+", t)) for t in some]) <= 2:
            return None
        counter = _word_counter(min_df=2, max_features=_MAX_WORDS)
        try:
            present = counter.fit_transform(texts)
        except ValueError:  # No two texts share a word.
            return None
        rarity = 1 + np.log(len(texts) / present.getnnz(axis=0))
        tf_idf = normalize(present @ sparse.diags(rarity))
        width = min(_MAX_TOPICS, *tf_idf.shape)
        _, size, directions = randomized_svd(tf_idf, width, n_iter=3, random_state=0)
        directions = directions[size > 1e-6 * size[0]].T * rarity[:, None]
        return cls(counter.get_feature_names_out().tolist(), directions.astype("f4"))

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
    return sparse.csr_array(_word_counter(vocabulary=words).transform(texts))


def _word_counter(**params: object) -> CountVectorizer:
    return CountVectorizer(token_pattern=_WORD, binary=True, dtype=float, **params)
