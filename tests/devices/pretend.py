"""A second kind of device, "pretend", that computes on the CPU.

It is as strict as a GPU: its tensors mix neither with the CPU's nor with those of its
other device, have no ``numpy()``, draw from a generator of their own, and are saved
with their device's name. Importing this module changes torch for good, so only
processes of their own import it.
"""

import io
from contextlib import contextmanager

import torch
from torch.utils import _pytree as pytree
from torch.utils import backend_registration

KIND = "pretend"
aten = torch.ops.aten


class Backend:
    """Serves as ``torch.pretend``. Tests set ``count`` and ``float64``."""

    def __init__(self):
        self.count, self.float64, self.current = 2, True, 0
        self.generators = [torch.Generator().manual_seed(i) for i in range(2)]

    def is_available(self):
        return self.count > 0

    is_initialized = is_available

    def _is_in_bad_fork(self):
        return False

    def device_count(self):
        return self.count

    def current_device(self):
        return self.current

    @contextmanager
    def device(self, device):
        before, self.current = self.current, _numbered(device).index
        try:
            yield
        finally:
            self.current = before

    def manual_seed(self, seed):
        self.generators[self.current].manual_seed(seed)

    def manual_seed_all(self, seed):
        for generator in self.generators:
            generator.manual_seed(seed)

    def get_rng_state(self, device=KIND):
        return self.generators[_numbered(device).index].get_state()

    def set_rng_state(self, state, device=KIND):
        self.generators[_numbered(device).index].set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


backend = Backend()


def _numbered(device):
    index = torch.device(device).index
    index = backend.current if index is None else index
    if index >= backend.count:
        raise RuntimeError(f"invalid device ordinal: there is no {KIND}:{index}")
    return torch.device(KIND, index)


class Pretend(torch.Tensor):
    """A tensor on the device, whose numbers are in the CPU tensor ``held``."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values, device):
        if values.dtype == torch.float64 and not backend.float64:
            raise TypeError("Cannot convert to float64, which this device lacks")
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            values.stride(),
            values.storage_offset(),
            dtype=values.dtype,
            device=device,
        )
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, *args, **(kwargs or {}))

    def __repr__(self):
        return f"Pretend({self.held}, {self.device})"

    def tolist(self):
        return self.held.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        return self.held.numpy().copy()

    def __deepcopy__(self, memo):
        memo[id(self)] = _like(self.detach().clone(), *_flags(self))
        return memo[id(self)]

    def __reduce_ex__(self, protocol):
        return _rebuild, (_Saved(self), *_flags(self))


# Allowed on a GPU too: copies, and indices that are on the CPU.
_MIXING = {aten.copy_, aten.index, aten.index_put, aten.index_put_}
_MIXING |= {aten._index_put_impl_}


def _run(op, *args, **kwargs):
    leaves, layout = pytree.tree_flatten((args, kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    devices = {t.device for t in tensors if t.ndim or not t.is_cpu}
    if op.overloadpacket in _MIXING:
        devices = {args[0].device}
        if op.overloadpacket is not aten.copy_ and args[0].is_cpu:
            raise RuntimeError("indices should be on the CPU, as the tensor is")
    if len(devices) > 1:
        raise RuntimeError(f"Expected all tensors on one device in {op}: {devices}")
    if "nll_loss2d" in str(op) and torch.are_deterministic_algorithms_enabled():
        raise RuntimeError(f"{op} does not have a deterministic implementation")
    device = torch.device(kwargs.get("device") or next(iter(devices)))
    device = device if device.type == "cpu" else _numbered(device)

    plain = [leaf.held if isinstance(leaf, Pretend) else leaf for leaf in leaves]
    given = {id(new): old for new, old in zip(plain, leaves, strict=True)}
    args, kwargs = pytree.tree_unflatten(plain, layout)
    if kwargs.get("device"):
        kwargs["device"] = torch.device("cpu")
    with _own_generator(op, device):
        result = op(*args, **kwargs)

    def wrap(values):
        if id(values) in given and op._schema.is_mutable:
            return _reshaped(given[id(values)], values)
        return values if device.type == "cpu" else Pretend(values, device)

    return pytree.tree_map_only(torch.Tensor, wrap, result)


def _reshaped(tensor, values):
    """Follow an operation that changed a tensor's shape in place."""
    if (tensor.shape, tensor.stride()) != (values.shape, values.stride()):
        with torch.no_grad():
            tensor.data = Pretend(values, tensor.device)
    return tensor


@contextmanager
def _own_generator(op, device):
    if torch.Tag.nondeterministic_seeded not in op.tags or device.type == "cpu":
        yield
        return
    before = torch.get_rng_state()
    torch.set_rng_state(backend.get_rng_state(device))
    try:
        yield
    finally:
        backend.set_rng_state(torch.get_rng_state(), device)
        torch.set_rng_state(before)


class _Saved:
    """Is pickled as a storage is, so that ``map_location`` applies to it."""

    def __init__(self, tensor):
        self.values = tensor.held.clone(memory_format=torch.contiguous_format)
        self.values.untyped_storage().place = str(tensor.device)

    def __reduce__(self):
        file = io.BytesIO()
        torch.save(self.values, file, _use_new_zipfile_serialization=False)
        return torch.storage._load_from_bytes, (file.getvalue(),)


def _restore(storage, place):
    if place.startswith(KIND):
        storage.place = str(_numbered(place))
        return storage
    return None


def _flags(tensor):
    return isinstance(tensor, torch.nn.Parameter), tensor.requires_grad


def _like(tensor, is_parameter, requires_grad):
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)


def _rebuild(values, *flags):
    place = getattr(values.untyped_storage(), "place", "cpu")
    return _like(values.clone().to(place), *flags)


backend_registration._setup_privateuseone_for_python_backend(KIND, backend)
torch.serialization.register_package(
    0, lambda storage: getattr(storage, "place", None), _restore
)
# torch keeps a thread for each device, and believes that this kind has only one.
torch.autograd.set_multithreading_enabled(False)

# Functions that take no tensor reach the device through these.
_library = torch.library.Library("aten", "IMPL")
for _op in (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.start_out,
):
    _library.impl(_op, lambda *a, _op=_op, **k: _run(_op, *a, **k), "PrivateUse1")
_library.impl(
    "_copy_from",
    lambda source, target, non_blocking=False: _run(aten.copy_.default, target, source),
    "PrivateUse1",
)
