"""Choose the graph for each kind of transformer."""

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from sk_dive._data.rows import column_labels, own_copy, take_rows
from sk_dive._data.types import Estimator, Samples
from sk_dive._geometry.embedding import Embedding
from sk_dive._members.kinds import is_default_net, unfrozen
from sk_dive.export import _foreign
from sk_dive.export._embedding import features, reduced
from sk_dive.export._graph import Graph, Value
from sk_dive.export._reader import encode
from sk_dive.export._table import Block, Table
from sk_dive.preprocessing import TableEncoder


def transform(graph: Graph, step: Estimator, table: Table) -> Table:
    """Return the table that a transformer makes of this one."""
    step = unfrozen(step)
    if step in (None, "passthrough"):
        return table
    if isinstance(step, Pipeline):
        return through(graph, step.steps, table)
    if isinstance(step, CountVectorizer):  # ONNX would split words by other rules.
        raise ValueError("it reads free text, which has no ONNX form; fit without it.")
    Z = step.transform(own_copy(table.samples))
    if isinstance(step, FunctionTransformer) and step.func is None:
        return Table(Z, table.columns)
    if isinstance(step, ColumnTransformer):
        return Table(Z, _side_by_side(graph, step, table))
    if isinstance(step, TableEncoder):
        value = encode(step, table)
    elif isinstance(step, Embedding):
        value = embed(graph, step, table)
    else:
        value = _foreign.transformed(step, table)
    first = _foreign.matrix(take_rows(Z, np.arange(1)))
    return Table.of(Z, [Block(value, first.shape[1], first.dtype == object)])


def through(graph: Graph, steps: list[tuple[str, Estimator]], table: Table) -> Table:
    """Return the table after these steps of a pipeline."""
    for name, step in steps:
        if not hasattr(step, "fit_resample"):  # A sampler acts only in the fit.
            with graph.part(f"step {name!r}", step):
                table = transform(graph, step, table)
    return table


def embed(graph: Graph, embedding: Embedding, table: Table) -> Value:
    """Compute the samples' places in an embedding."""
    if embedding.kind_ == "last_layer":
        from sk_dive.export import _nets, _torch  # These import torch.

        net = embedding._encoder.net
        return (_nets if is_default_net(net) else _torch).last_layer(net, table)
    if embedding.kind_ == "auto":
        Z = features(embedding._encoder, table.take(embedding._columns))
        return Z @ embedding._map
    Z = transform(graph, embedding.transformer, table).floats()
    return reduced(embedding._reducer, Z.unless(Z.op("IsNaN"), "takes no gaps"))


def _side_by_side(
    graph: Graph, transformer: ColumnTransformer, table: Table
) -> list[tuple[Block, int]]:
    columns: list[tuple[Block, int]] = []
    weights = transformer.transformer_weights or {}
    for name, step, selection in transformer.transformers_:
        outputs = transformer.output_indices_[name]
        if outputs.start == outputs.stop:
            continue
        with graph.part(f"transformer {name!r}", step):
            own = transform(graph, step, _selected(table, selection))
            if name in weights:
                weighted = Block(own.floats() * weights[name], len(own.columns))
                own = Table.of(own.samples, [weighted])
        columns += own.columns
    return columns


def _selected(table: Table, selection: Samples) -> Table:
    """Pick columns as a ``ColumnTransformer`` does: one alone comes as a series."""
    samples = _safe_indexing(table.samples, selection, axis=1)
    if labels := column_labels(table.samples):
        picked = column_labels(samples) or [samples.name]
        places = [labels.index(label) for label in picked]
    else:
        places = np.ravel(np.arange(len(table.columns))[selection]).tolist()
    return Table(samples, [table.columns[place] for place in places])
