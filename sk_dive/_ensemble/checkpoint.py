"""Save a fit after each phase, so that the same call can resume it."""

import hashlib
import os
import pickle
import re
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sk_dive._data.saving import FORMAT_VERSION
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array
from sk_dive._data.version import __version__
from sk_dive._ensemble.digest import digest
from sk_dive._ensemble.progress import Progress
from sk_dive._ensemble.train import Context
from sk_dive._members.answers import member_outputs
from sk_dive._members.kinds import is_net
from sk_dive._members.members import Members

#: These parameters do not change the model, so a fit may resume with other values.
_NEUTRAL = "checkpoint_dir", "max_time", "n_jobs", "verbose"
#: A partial file of this age in seconds was left by a process that was killed.
_ABANDONED = 600
_PARTIAL = re.compile(r"(\d+)-[0-9a-f]{32}\.partial")


class Probe:
    """Tells, by their outputs, whether members still mean what they did.

    No hash of their code can see everything that they read, such as a global.
    """

    def __init__(self, context: Context, data: TrainingSet) -> None:
        rows, setup = np.arange(min(len(data), 8)), context.setup
        self._data, self._features = data.subset(rows), setup.features
        self._fresh = np.empty(0)
        # A net can answer before it trains, which shows how its module is now built.
        if nets := [i for i, entry in enumerate(context.entries) if is_net(entry)]:
            features = setup.features and [setup.features[i] for i in nets]
            reset = bool(setup.reset_weights)
            setup = replace(setup, features=features, params=None, reset_weights=reset)
            with Members(context.templates(nets), self._data, 0, setup) as own:
                self._fresh = own.outputs(rows, np.ones(len(nets), dtype=bool)).ravel()

    def outputs(self, progress: Progress) -> Array:
        """Return the outputs of fresh nets and of the members that trained last."""
        assert progress.latest is not None
        (recipe, state), data = progress.latest, self._data
        members = state.members or []
        features = self._features and [self._features[p] for p in recipe.places]
        asked = np.tile([member is not None for member in members], (len(data), 1))
        saved = member_outputs(
            members, data.X, data.task, asked, features, may_fail=True
        )
        return np.r_[self._fresh, saved.ravel()]


class Checkpoint:
    """The file of one fit, in a folder named for the parameters and the ``inputs``.

    ``seed`` becomes that of the saved fit, if there is one.
    """

    def __init__(self, params: Mapping[str, Any], inputs: Any, seed: int) -> None:
        parent = params["checkpoint_dir"]
        params = {**params, **dict.fromkeys(_NEUTRAL)}
        try:
            pickle.dumps(params)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise ValueError(
                f"checkpoint_dir={parent!r} needs parameters that can be pickled "
                f"({error}); define functions and classes at the top level of a "
                "module, and leave out callbacks with an open writer, like TensorBoard."
            ) from error
        folder = Path(parent, digest([__version__, FORMAT_VERSION, params, inputs]))
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "checkpoint.bin"
        self._saved = self._load()
        self.seed = self._saved[0].seed if self._saved else seed

    def resume(self, context: Context, data: TrainingSet) -> Progress:
        """Return the saved progress, unless its members now answer otherwise."""
        self._probe = Probe(context, data)
        if self._saved:
            progress, before = self._saved
            now = self._probe.outputs(progress)
            if now.shape == before.shape and np.allclose(
                now, before, atol=1e-7, equal_nan=True
            ):
                return progress
        return Progress(self.seed)

    def _load(self) -> tuple[Progress, Array] | None:
        """Return the last whole phase and its probe's outputs, if one was saved."""
        if not self.path.exists():
            return None
        content = memoryview(self.path.read_bytes())
        size = hashlib.sha256().digest_size
        checksum, payload = content[:size], content[size:]
        if hashlib.sha256(payload).digest() != checksum:
            raise ValueError(
                f"The checkpoint {self.path} is damaged, and none of it was loaded; "
                "delete it to start this fit again."
            )
        return pickle.loads(payload)

    def save(self, progress: Progress) -> None:
        """Replace the file atomically, so that it is always the old or the new."""
        payload = pickle.dumps((progress, self._probe.outputs(progress)), protocol=5)
        for left in self.path.parent.iterdir():
            ours = _PARTIAL.fullmatch(left.name)
            if ours and time.time() - int(ours[1]) > _ABANDONED:
                left.unlink(missing_ok=True)
        partial = self.path.with_name(f"{time.time():.0f}-{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                file.write(hashlib.sha256(payload).digest())
                file.write(payload)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.path)
        except OSError as error:
            raise OSError(
                error.errno,
                f"The fit could not be saved in {self.path.parent} "
                f"({error.strerror}); once that is put right, the same fit call "
                "resumes where it was last saved.",
            ) from error
        finally:
            partial.unlink(missing_ok=True)
