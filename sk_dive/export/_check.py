"""Run a graph under onnxruntime, and compare it with the model."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime

from sk_dive._data.types import Array
from sk_dive.export._graph import ExportError, Graph, Value

_TOLERANCE = 1e-4
#: Samples in one run. A neighbour router holds their distances to all that it stores.
_BATCH_SIZE = 256
_QUIET = 4  # onnxruntime would print the errors that it also raises

#: Takes a value for each input, and returns the outputs.
Runner = Callable[[dict[str, Array]], list[Array]]


@dataclass(frozen=True, eq=False)
class Expectation:
    """What one part of the model answers for the samples, as (n_samples, width).

    ``tied`` marks the samples for which another answer is as right.
    """

    place: str
    value: Value
    answer: Array
    unit: float | None
    tied: Array | bool


@dataclass(frozen=True)
class Check:
    """Collects the answers of the model's parts, to hold the graph to them."""

    expectations: list[Expectation] = field(default_factory=list)

    def expect(
        self,
        value: Value,
        answer: Array,
        unit: float | None,
        tied: Array | bool = False,
    ) -> None:
        """Note the answer of the part that is being exported."""
        answer = answer.reshape(len(answer), -1)
        self.expectations.append(
            Expectation(value.graph.place, value, answer, unit, tied)
        )

    def run(
        self,
        graph: Graph,
        inputs: Sequence[onnx.ValueInfoProto],
        feed: dict[str, Array],
    ) -> None:
        """Raise an error that names the first part whose export answers otherwise."""
        with graph.part("the model, since onnxruntime fails on it"):
            run = runner(graph, inputs, [part.value for part in self.expectations])
            answers = run(feed)
        for part, actual in zip(self.expectations, answers, strict=True):
            wrong = differs(actual, part.answer, part.unit)
            if not wrong.any():
                continue
            finding = (
                f"its export answers otherwise for {wrong.sum()} of the {len(wrong)} "
                f"samples, by up to {np.abs(actual - part.answer).max():.2g}"
            )
            if (wrong > part.tied).any():
                raise ExportError(
                    f"Cannot export {part.place}: {finding}; fit the ensemble with "
                    "another in its place, or serve the model with sk_dive."
                )
            warnings.warn(
                f"For {part.place}, {finding}. They have equally near neighbours, "
                "among which rounding decides, so either answer is right.",
                UserWarning,
                stacklevel=3,
            )


def differs(actual: Array, expected: Array, unit: float | None) -> Array:
    """Mark the samples that are not within the tolerance, in this unit.

    By default the unit is each column's deviation, but no less than float32 resolves.
    One sample has no deviation, so there the unit is its own size.
    """
    if expected.dtype.kind != "f":
        return np.any(actual != expected, axis=1)
    finite = np.nan_to_num(expected, posinf=0, neginf=0)
    size = np.abs(finite).max(axis=0)
    spread = finite.std(axis=0) if len(finite) > 1 else size
    # Far from 0, float32 resolves too little to be the measure.
    most = np.where(spread > 1e-9 * size, 100 * spread, np.inf)
    spread = np.clip(size / 100, spread, most)
    limit = _TOLERANCE * (unit or spread) + 1e-12
    return np.any(~np.isclose(actual, expected, 0, limit, equal_nan=True), axis=1)


def runner(
    graph: Graph, inputs: Sequence[onnx.ValueInfoProto], values: Sequence[Value]
) -> Runner:
    """Load a graph, and return a function that computes these of its values."""
    names = [value.name for value in values]
    outputs = list(map(onnx.helper.make_empty_tensor_value_info, dict.fromkeys(names)))
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _QUIET, 1
    session = onnxruntime.InferenceSession(
        graph.model(inputs, outputs).SerializeToString(),
        options,
        providers=["CPUExecutionProvider"],
    )

    def run(feed: dict[str, Array]) -> list[Array]:
        starts = range(0, len(next(iter(feed.values()))), _BATCH_SIZE)
        batches = [
            session.run(names, {k: v[at : at + _BATCH_SIZE] for k, v in feed.items()})
            for at in starts
        ]
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    return run
