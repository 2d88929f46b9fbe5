"""Save a fit after each stage, so that the same call can resume it."""

import hashlib
import os
import pickle
import time
import uuid
from pathlib import Path
from typing import Any

from sklearn.base import clone

from sk_dive._data.saving import FORMAT_VERSION
from sk_dive._data.version import __version__
from sk_dive._ensemble.digest import digest
from sk_dive._ensemble.progress import Progress

#: These parameters do not change the model, so a fit may resume with other values.
_NEUTRAL = "checkpoint_dir", "n_jobs", "verbose"
#: A partial file of this age in seconds was left by a process that was killed.
_ABANDONED = 600
_CHECKSUM_SIZE = 32


class Checkpoint:
    """The file of one fit, in a folder named for the parameters and the ``inputs``."""

    def __init__(self, ensemble: Any, inputs: Any) -> None:
        params = clone(ensemble).get_params(deep=False)
        params.update(dict.fromkeys(_NEUTRAL))
        if ensemble.random_state is not None:
            params["random_state"] = ensemble._seed
        try:
            pickle.dumps(params)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise ValueError(
                f"checkpoint_dir={ensemble.checkpoint_dir!r} needs parameters that can "
                f"be pickled ({error}); define functions and classes at the top level "
                "of a module."
            ) from error
        release = __version__, FORMAT_VERSION, type(ensemble).__name__
        folder = Path(ensemble.checkpoint_dir, digest([release, params, inputs]))
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / "checkpoint.bin"

    def load(self) -> Progress | None:
        """Give the last whole stage, or None if none was saved."""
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

    def save(self, progress: Progress) -> None:
        """Replace the file in one step, so that it is always the old or the new."""
        payload = pickle.dumps(progress, protocol=5)
        for left in self.path.parent.glob("*.partial"):
            if time.time() - int(left.name.partition("-")[0]) > _ABANDONED:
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
                f"Stage {progress.stage - 1} could not be saved in {self.path.parent} "
                f"({error.strerror}); once that is put right, the same fit call "
                "resumes from the last whole stage.",
            ) from error
        finally:
            partial.unlink(missing_ok=True)
