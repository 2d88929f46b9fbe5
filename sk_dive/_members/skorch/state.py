"""Process-wide state that nets need for a while, and that is then put back."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

# Threads share the global generators, so they take turns.
_TURN = threading.RLock()


@contextmanager
def seeded(seed: int, device: Any = None) -> Iterator[None]:
    """Seed every global generator that a module or an augmentation may draw from.

    This is for fits only. Prediction must not call it, since it would rewind the
    numbers that other threads draw meanwhile.
    """
    generators = [torch.default_generator]
    if device is not None and torch.device(device).type == "cuda":
        index = torch.empty(0, device=device).device.index
        generators.append(torch.cuda.default_generators[index])
    with _TURN:
        states = [generator.get_state() for generator in generators]
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            for generator in generators:
                generator.manual_seed(int(seed))
            random.seed(int(seed))
            np.random.seed(seed)  # noqa: NPY002
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


@contextmanager
def without_denormals() -> Iterator[None]:
    """Round denormal numbers to zero in this thread.

    The momentum of a dead unit decays into them, and a CPU is many times slower
    there.
    """
    # New threads would inherit the mode for good, so torch's pool starts first.
    torch.ones(2**16)
    before = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)
