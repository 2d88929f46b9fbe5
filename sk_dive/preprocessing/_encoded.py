"""A table as an encoder has read it, so that many models need only one reading."""

from dataclasses import dataclass, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn.base import clone

from sk_dive._data.splits import holders
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Samples
from sk_dive.preprocessing._cells import Labels
from sk_dive.preprocessing._encoder import TableEncoder
from sk_dive.preprocessing._parts import Topics, words_in

#: The encodings of each living training set, by the encoder's settings.
_ENCODINGS: WeakKeyDictionary[TrainingSet, dict[str, "EncodedTable"]]
_ENCODINGS = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """An encoder's outputs, and for each column of text the words that a sample has."""

    encoder: TableEncoder
    values: Array
    words: list[sparse.csr_array]

    @classmethod
    def of(cls, encoder: TableEncoder, X: Samples) -> "EncodedTable":
        """Encode X, unless this encoder has done so already."""
        if isinstance(X, EncodedTable):
            assert X.encoder is encoder
            return X
        return cls(encoder, encoder.transform(X), _words(encoder, X))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def take_rows(self, rows: Array | slice) -> Self:
        words = [own[rows] for own in self.words]
        return replace(self, values=self.values[rows], words=words)


def encoded_set(encoder: TableEncoder | None, data: TrainingSet) -> TrainingSet:
    """Return the training set as an :class:`EncodedTable`, under a copy of the encoder.

    No sample's target means have seen its own target or group. Equal encoders are
    fitted once, so all the models that train on a set share one.
    """
    encoder = _unfitted(encoder, labels=data.y.ndim == 1)
    known, key = _ENCODINGS.setdefault(data, {}), repr(encoder.get_params())
    if key not in known:
        values = encoder.fit_transform(data.X, data.y, data.weight, holders(data))
        known[key] = EncodedTable(encoder, values, _words(encoder, data.X))
    return replace(data, X=known[key])


def known_encoding(encoder: TableEncoder, data: TrainingSet) -> EncodedTable | None:
    """Return the encoded training set, if this very encoder was fitted on it."""
    tables = _ENCODINGS.get(data, {}).values()
    return next((table for table in tables if table.encoder is encoder), None)


def _unfitted(encoder: TableEncoder | None, *, labels: bool) -> TableEncoder:
    """Check a model's ``encoder`` parameter, and return a copy for its targets."""
    if not isinstance(encoder, TableEncoder | None):
        raise ValueError(
            f"encoder={encoder!r} is not valid; pass None or a TableEncoder. Put any "
            "other transformer in a Pipeline, before the model."
        )
    encoder = TableEncoder() if encoder is None else clone(encoder)
    encoder.set_params(target_type="multiclass" if labels else "continuous")
    return encoder.set_output(transform="default")


def from_texts(encoder: TableEncoder) -> Array:
    """Mark the encoder's outputs that come from free text."""
    texts = _vocabularies(encoder)
    marks = [i in texts for (i, _), p in encoder._parts.items() for _ in p.suffixes]
    return np.array(marks or [False])


def _vocabularies(encoder: TableEncoder) -> dict[int, list[str]]:
    parts = encoder._parts.items()
    return {index: p.words for (index, _), p in parts if isinstance(p, Topics)}


def _words(encoder: TableEncoder, X: Samples) -> list[sparse.csr_array]:
    if not (vocabularies := _vocabularies(encoder)):
        return []
    columns = encoder._read(encoder._check(X, reset=False))
    return [
        words_in(texts.levels, words)[texts.codes]
        for index, words in vocabularies.items()
        if isinstance(texts := columns[index], Labels)
    ]
