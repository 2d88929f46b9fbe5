"""A folder for each member, in which its Checkpoint callbacks keep their files."""

import copy
import hashlib
import os
import re
from pathlib import Path
from typing import Any

from skorch.callbacks import Checkpoint, LoadInitState, TrainEndCheckpoint

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Estimator

WRITERS = Checkpoint, TrainEndCheckpoint


def fold_folder(data: TrainingSet) -> str:
    """Name a folder for members that train on only some of the user's samples.

    The folds of a fit train in turn, and must not load each other's weights.
    """
    if (data.position >= 0).all():
        return ""
    return f"subset_{hashlib.sha256(data.source.tobytes()).hexdigest()[:8]}"


def separate_files(net: Estimator, folder: Path) -> None:
    """Make a net's callbacks use this subfolder, wherever their files would be."""
    net.callbacks_ = [(name, _moved(c, folder)) for name, c in net.callbacks_]


def separate_inner_files(net: Estimator, folder: str) -> None:
    """Make an unfitted net, which its own ``fit`` will train, write in a subfolder."""
    if net.initialized_:  # It is frozen, and so the user's own.
        return
    for entry in net.callbacks if isinstance(net.callbacks, list | tuple) else []:
        callback = entry[1] if isinstance(entry, list | tuple) else entry
        if isinstance(callback, WRITERS):
            callback.dirname = str(Path(callback.dirname, folder))


def make_folders(net: Estimator) -> None:
    """Create the folders that a net's callbacks will write to."""
    for _, callback in net.callbacks_:
        if isinstance(callback, WRITERS):
            for path in _paths(getattr(callback, "checkpoint_", callback)).values():
                path.parent.mkdir(parents=True, exist_ok=True)


def saved_nothing(callback: Any, net: Estimator) -> bool:
    """Tell whether this is a Checkpoint that has no best epoch to load."""
    if not isinstance(callback, Checkpoint) or not callback.load_best:
        return False
    event = callback.event_name
    fired = event is None or any(epoch.get(event) for epoch in net.history)
    return not (fired and _has_files(callback))


def _moved(callback: Any, folder: Path) -> Any:
    if not isinstance(callback, (*WRITERS, LoadInitState)):
        return callback
    moved = copy.copy(callback)
    # A member may be moved again, when it goes on with other samples.
    moved.original_ = original = getattr(callback, "original_", callback)
    if isinstance(callback, Checkpoint):
        moved.dirname = moved.fn_prefix = ""
        for name, path in _paths(original).items():
            setattr(moved, name, str(path.parent / folder / path.name))
    elif isinstance(callback, TrainEndCheckpoint):
        moved.checkpoint_ = _moved(original.checkpoint_, folder)
    else:
        shared = original.checkpoint
        if isinstance(shared, TrainEndCheckpoint):
            shared = shared.initialize().checkpoint_
        own = _moved(shared, folder)
        moved.checkpoint = own if _has_files(own) else shared
    return moved


def _has_files(checkpoint: Checkpoint) -> bool:
    # A name may have fields, as in "params_{last_epoch[epoch]}.pt".
    return any(
        any(path.parent.glob(re.sub(r"\{.*?\}|\[", "*", path.name)))
        for path in _paths(checkpoint).values()
    )


def _paths(checkpoint: Checkpoint) -> dict[str, Path]:
    """Return a checkpoint's files, by the name of their parameter."""
    dirname, prefix = checkpoint.dirname, checkpoint.fn_prefix
    return {
        name: Path(dirname, prefix + file) if isinstance(file, str) else Path(file)
        for name, file in vars(checkpoint).items()
        if name.startswith("f_") and isinstance(file, str | os.PathLike)
    }
