"""Write an ONNX graph as one writes numpy. Numbers are float64 unless they are cast."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sk_dive._data.types import Array
from sk_dive._data.version import __version__

ML = "ai.onnx.ml"
OPSETS = {"": 20, ML: 3}


class ExportError(ValueError):
    """A part cannot be exported, and the message already names it."""


@dataclass(frozen=True)
class Value:
    """A tensor of a graph, whose first axis is the samples."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        """Apply an operator whose first input this is."""
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", _floats(other))

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", _floats(other))

    def __mul__(self, other: Any) -> "Value":
        return self._scaled("Mul", _floats(other))

    def __truediv__(self, other: Any) -> "Value":
        return self._scaled("Div", _floats(other))

    def __pow__(self, other: Any) -> "Value":
        return self.op("Pow", _floats(other))

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", _floats(other))

    def _scaled(self, kind: str, factor: Any) -> "Value":
        """Multiply or divide. onnxruntime would skip a factor that is 1 as float32."""
        if isinstance(factor, Value) or not np.allclose(factor, 1, rtol=0, atol=1e-6):
            return self.op(kind, factor)
        return self.op(kind, 2 * factor).op(kind, _floats(0.5))

    def astype(self, dtype: Any) -> "Value":
        """Cast the cells."""
        return self.op("Cast", to=tensor_type(dtype))

    def reshape(self, *sample_shape: int) -> "Value":
        """Reshape each sample."""
        return self.op("Reshape", [-1, *sample_shape])

    def take(self, columns: Any) -> "Value":
        """Pick columns by position."""
        return self.op("Gather", np.asarray(columns, np.int64), axis=1)

    def clip(self, low: Any, high: Any) -> "Value":
        """Limit the cells to one range, or to one for each column."""
        return self.op("Max", _floats(low)).op("Min", _floats(high))

    def fill(self, mask: "Value", cell: Any) -> "Value":
        """Put a number or a string where the mask is set."""
        return mask.op("Where", cell, self)

    def shares(self) -> "Value":
        """Scale each sample to sum to 1."""
        return self / self.op("ReduceSum", [1])

    def repeat(self, row: Array) -> "Value":
        """Return a constant row, once for each of this tensor's samples."""
        shape = self.graph.op("Concat", self.op("Shape", end=1), [len(row)], axis=0)
        return self.graph.op("Expand", row, shape)

    def unless(self, mask: "Value", problem: str) -> "Value":
        """Return the same tensor, but fail the run if the mask is set anywhere.

        ONNX cannot raise. But an index out of range fails, and a runtime then quotes
        the node's name.
        """
        index = mask.astype(np.int64).op("ReduceSum", keepdims=0)
        name = f"{self.graph.place} {problem} ({self.graph.new_name()})"
        passed = self.graph.op("Gather", np.ones(1, bool), index, name=name)
        return passed.op("Where", self, self)


class Graph:
    """Nodes in the order of their use. What is added twice is computed once."""

    def __init__(self, prefix: str = "sk_dive/", *, allow_samples: bool = True) -> None:
        self.allow_samples = allow_samples
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.metadata: dict[str, str] = {}
        self._names = (f"{prefix}{number}" for number in count())
        self._added: dict[bytes, list[Value]] = {}
        self._parts: list[str] = []

    @property
    def place(self) -> str:
        """The part that is being exported, after the parts that hold it."""
        return ", ".join(self._parts) or "the model"

    @contextmanager
    def part(self, role: str, estimator: Any = None) -> Iterator[None]:
        """Name the part in any error raised inside the block."""
        kind = "" if estimator is None else f" ({type(estimator).__name__})"
        self._parts.append(role + kind)
        try:
            yield
        except (ExportError, MemoryError):
            raise
        except Exception as error:
            raise ExportError(f"Cannot export {self.place}: {error}") from error
        finally:
            self._parts.pop()

    @contextmanager
    def at_start(self) -> Iterator[None]:
        """Put the nodes that are added inside the block before all the others."""
        later, self.nodes, self._added = self.nodes, [], {}
        yield
        self.nodes += later

    def new_name(self) -> str:
        """Return a name that nothing has yet."""
        return next(self._names)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """Add an operator, whose inputs are values or constants."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, n: int, *inputs: Any, **attributes: Any) -> list[Value]:
        """Add an operator that has n outputs."""
        names = [self._value(value).name for value in inputs]
        node = helper.make_node(kind, names, [], **attributes)
        key = sha256(node.SerializeToString()).digest()
        if key not in self._added:
            self._added[key] = [Value(self, self.new_name()) for _ in range(n)]
            node.output.extend(value.name for value in self._added[key])
            self.nodes.append(node)
        return self._added[key]

    def alias(self, value: Value, name: str) -> None:
        """Add a further name for a value."""
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))

    def splice(self, other: onnx.GraphProto, inputs: Sequence[Value]) -> list[Value]:
        """Add a copy of another graph, fed with these values. Return its outputs."""
        copy = self._renamed(other)
        for own, given in zip(copy.input, inputs, strict=True):
            self.alias(given, own.name)
        self.nodes += copy.node
        return [Value(self, output.name) for output in copy.output]

    def splice_by_sample(
        self, other: onnx.GraphProto, inputs: Sequence[Value]
    ) -> Value:
        """Add a copy of a graph that takes one sample, and run it on each in turn."""
        batches, body = [X.op("Unsqueeze", [1]) for X in inputs], self._renamed(other)
        outputs = self.op("Scan", *batches, body=body, num_scan_inputs=len(batches))
        return outputs.op("Squeeze", [1])

    def model(
        self,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        """Return the graph as a model."""
        graph = helper.make_graph(
            self.nodes, "sk_dive", inputs, outputs, self.constants
        )
        model = helper.make_model_gen_version(
            graph,
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            producer_name="sk_dive",
            producer_version=__version__,
        )
        helper.set_model_props(model, self.metadata)
        return model

    def _renamed(self, other: onnx.GraphProto) -> onnx.GraphProto:
        """Copy a graph, whose constants become this one's, and so are held once."""
        copy, prefix = onnx.GraphProto(), f"{self.new_name()}/"
        copy.CopyFrom(other)
        del copy.initializer[:]
        moved = {
            own.name: self._value(numpy_helper.to_array(own)).name
            for own in other.initializer
        }
        _rename(copy, lambda name: moved.get(name, name and prefix + name))
        return copy

    def _value(self, value: Any) -> Value:
        if isinstance(value, Value):
            return value
        array = np.asarray(value, None if hasattr(value, "dtype") else _dtype(value))
        tensor = numpy_helper.from_array(array)
        key = sha256(tensor.SerializeToString()).digest()
        if key not in self._added:
            tensor.name = self.new_name()
            self._added[key] = [Value(self, tensor.name)]
            self.constants.append(tensor)
        return self._added[key][0]


def hstack(values: Sequence[Value]) -> Value:
    """Join tensors along the axis after the samples."""
    return values[0].op("Concat", *values[1:], axis=1) if values[1:] else values[0]


def tensor_type(dtype: Any) -> int:
    """Return ONNX's code for a dtype, in which ``object`` means strings."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def described(name: str, dtype: Any, *sample_shape: int) -> onnx.ValueInfoProto:
    """Describe an input or an output of any number of samples."""
    return helper.make_tensor_value_info(
        name, tensor_type(dtype), ["n_samples", *sample_shape]
    )


def _floats(value: Any) -> Any:
    return value if isinstance(value, Value) else np.asarray(value, np.float64)


def _dtype(value: Any) -> Any:
    """Return the dtype for Python's own values, the same on every platform."""
    kinds: Mapping[str, Any] = {"i": np.int64, "f": np.float64, "U": object}
    return kinds[np.asarray(value).dtype.kind]


def _rename(graph: onnx.GraphProto, renamed: Callable[[str], str]) -> None:
    """Rename all that a graph names, in the bodies of its loops too."""
    named = *graph.input, *graph.output, *graph.value_info, *graph.initializer
    for item in named:
        item.name = renamed(item.name)
    for node in graph.node:
        node.name = ""
        for names in node.input, node.output:
            names[:] = list(map(renamed, names))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, renamed)
