"""Export a fitted ensemble, to serve it without sk_dive or torch."""

try:
    import onnxruntime as _onnxruntime  # noqa: F401
    import skl2onnx as _skl2onnx  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"sk_dive.export needs the 'onnx' extra, and {error.name} is missing; get it "
        "with pip install onnx onnxruntime skl2onnx.",
        name=error.name,
    ) from error

from sk_dive._data.saving import publish
from sk_dive.export._export import to_onnx
from sk_dive.export._register import register

__all__ = ["to_onnx"]

publish(__name__)
register()
