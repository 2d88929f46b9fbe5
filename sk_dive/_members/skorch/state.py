"""Process-wide state that nets need for a while, and that is then put back."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

# Threads share the global generators, so they take turns.
_TURN = threading.RLock()


@contextmanager
def seeded(seed: int, *devices: Any) -> Iterator[None]:
    """Seed every global generator that a module or an augmentation may draw from.

    This is for fits only. Prediction must not call it, since it would rewind the
    numbers that other threads draw meanwhile.
    """
    with _TURN, ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        random.seed(int(seed))
        np.random.seed(seed)  # noqa: NPY002
        torch.default_generator.manual_seed(int(seed))
        for device in {torch.device(device or "cpu") for device in devices}:
            if device.type != "cpu":
                kind = torch.get_device_module(device)
                undo.callback(kind.set_rng_state, kind.get_rng_state(device), device)
                # It seeds the current device. A kind with only one cannot switch.
                with getattr(kind, "device", nullcontext)(device):
                    kind.manual_seed(int(seed))
        yield


@contextmanager
def training_mode() -> Iterator[None]:
    """Round denormal numbers to zero in this thread, and let autocast cache nothing.

    The momentum of a dead unit decays into denormals, and a CPU is many times slower
    there. Autocast around a whole fit would go on using its first copy of each weight.
    """
    # New threads would inherit the mode for good, so torch's pool starts first.
    torch.ones(2**16, device="cpu")
    flushed, cached = sys.float_info.min / 2 == 0, torch.is_autocast_cache_enabled()
    torch.set_flush_denormal(True)
    torch.set_autocast_cache_enabled(False)
    try:
        yield
    finally:
        torch.set_flush_denormal(flushed)
        torch.set_autocast_cache_enabled(cached)
        torch.clear_autocast_cache()
