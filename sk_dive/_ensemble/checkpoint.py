"""Save a fit after each step, so that the same call can resume it."""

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
from sk_dive._ensemble.state import FitParams, FitState
from sk_dive._members.kinds import is_net
from sk_dive._members.members import Members
from sk_dive._members.pool import member_outputs
from sk_dive._members.trainer import MemberError

#: These parameters do not change the model, so a fit may resume with other values.
_NEUTRAL = "checkpoint_dir", "n_jobs", "verbose"
#: A partial file of this age in seconds was left by a process that was killed.
_ABANDONED = 600
_PARTIAL = re.compile(r"(\d+)-[0-9a-f]{32}\.partial")
_CHECKSUM_SIZE = 32
#: The samples on which members must answer as they did when they were saved.
_N_PROBED = 8


class Probe:
    """Tells, by their outputs, whether members still mean what they did.

    No hash of their code can see everything that they read, such as a global.
    """

    def __init__(self, params: FitParams, data: TrainingSet) -> None:
        rows = np.arange(min(len(data), _N_PROBED))
        self._data, self._features = data.subset(rows), params.setup.features
        self._fresh = np.empty(0)
        # A net can answer before it trains, which shows how its module is now built.
        if (nets := np.array([is_net(member) for member in params.templates])).any():
            setup = replace(
                params.setup, reset_weights=bool(params.setup.reset_weights)
            )
            with Members(params.templates, self._data, 0, setup) as members:
                self._fresh = members.outputs(rows, nets).ravel()

    def outputs(self, state: FitState) -> Array:
        """Return the outputs of fresh nets and of the members in ``state``."""
        members, data = state.latest.members or [], self._data
        asked = np.tile([member is not None for member in members], (len(data), 1))
        try:
            saved = member_outputs(members, data.X, data.task, asked, self._features)
        except MemberError:  # The members of a fold may refuse other samples.
            return self._fresh
        return np.r_[self._fresh, saved.ravel()]

    def confirms(self, state: FitState, before: Array) -> bool:
        """Tell whether the outputs are those that were saved with ``state``."""
        now = self.outputs(state)
        return now.shape == before.shape and np.allclose(now, before, 1e-5, 1e-7)


class Checkpoint:
    """The file of one fit, in a folder named for the parameters and the ``inputs``."""

    def __init__(self, params: Mapping[str, Any], inputs: Any) -> None:
        parent = params["checkpoint_dir"]
        params = {**params, **dict.fromkeys(_NEUTRAL)}
        try:
            pickle.dumps(params)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise ValueError(
                f"checkpoint_dir={parent!r} needs parameters that can be pickled "
                f"({error}); define functions and classes at the top level of a module."
            ) from error
        folder = Path(parent, digest([__version__, FORMAT_VERSION, params, inputs]))
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "checkpoint.bin"

    def load(self) -> tuple[FitState, Array] | None:
        """Return the last whole step and its probe's outputs, if one was saved."""
        if not self.path.exists():
            return None
        content = memoryview(self.path.read_bytes())
        checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
        if hashlib.sha256(payload).digest() != checksum:
            raise ValueError(
                f"The checkpoint {self.path} is damaged, and none of it was loaded; "
                "delete it to start this fit again."
            )
        return pickle.loads(payload)

    def save(self, probe: Probe, state: FitState) -> None:
        """Replace the file in one step, so that it is always the old or the new."""
        payload = pickle.dumps((state, probe.outputs(state)), protocol=5)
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
                "resumes from the last whole step.",
            ) from error
        finally:
            partial.unlink(missing_ok=True)
