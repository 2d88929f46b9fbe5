"""Run members' work on the dask cluster behind joblib's "dask" backend.

Tasks go to its client directly. Through joblib, the training set would be sent again
in every cycle, and a task whose input died with a worker would be awaited for ever.
"""

import time
from concurrent.futures import CancelledError
from typing import Any

from sklearn import config_context, get_config

from sk_dive._data.training_set import TrainingSet
from sk_dive._members.parcel import Parcel, call_parcel

#: A cycle is tried this often, with these seconds for the scheduler to notice a loss.
_TRIES, _PAUSE = 3, 0.5


class Cluster:
    """Holds the training set on the workers for the length of one fit."""

    def __init__(self, backend: Any, data: TrainingSet) -> None:
        self._backend = backend
        self._data = data
        self._sent: Any = None

    def call(self, parcels: list[Parcel]) -> list[Parcel]:
        """Return what :func:`call_parcel` makes of each parcel, in order."""
        from distributed import KilledWorker

        for tries_left in reversed(range(_TRIES)):
            try:
                return self._gather(parcels)
            except (CancelledError, KilledWorker, OSError) as error:
                if not tries_left or isinstance(error, KilledWorker | TimeoutError):
                    raise RuntimeError(
                        "The dask cluster lost its workers while the members trained "
                        f"({type(error).__name__}: {error}); see the workers' logs, "
                        "and pass checkpoint_dir to resume such a fit."
                    ) from error
                self._sent = None  # it died with a worker, or was sent to a dying one
                time.sleep(_PAUSE)
        raise AssertionError("the last try returns or raises")

    def _gather(self, parcels: list[Parcel]) -> list[Parcel]:
        client, config = self._backend.client, _Sealed(get_config())
        options = {"pure": False, **self._backend.submit_kwargs}
        # Inside a worker, as in a grid search, waiting must not hold its thread.
        with self._backend.retrieval_context():
            if self._sent is None:
                [self._sent] = client.scatter(
                    [_Sealed(self._data)],
                    broadcast=True,
                    hash=False,
                    timeout=self._backend.wait_for_workers_timeout,
                )
            futures = [
                client.submit(_run, self._sent, config, parcel, **options)
                for parcel in parcels
            ]
            try:
                return client.gather(futures)
            finally:
                client.cancel(futures)


class _Sealed:
    """Keeps dask from searching a value for tasks, and rebuilding its parts."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _run(data: _Sealed, config: _Sealed, work: Parcel) -> Parcel:
    with config_context(**config.content):
        return call_parcel(data.content, work)
