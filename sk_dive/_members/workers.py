"""Run members' work through joblib, with the training set sent once."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from sk_dive._data.clock import Clock
from sk_dive._data.rows import is_slice_container
from sk_dive._data.training_set import TrainingSet
from sk_dive._members.cluster import Cluster
from sk_dive._members.parcel import Parcel, call_parcel


class Workers:
    """The workers of one fit. They start on first use and stop with the context."""

    def __init__(
        self, data: TrainingSet, n_jobs: int | None = None, clock: Clock | None = None
    ) -> None:
        self.data = data
        self.clock = clock or Clock()
        self.n_jobs = n_jobs
        self._backend = get_active_backend()[0]
        self._threads = getattr(self._backend, "uses_threads", False)
        self.on_cluster = hasattr(self._backend, "client")
        self.side_by_side = self.on_cluster or effective_n_jobs(n_jobs) > 1
        self._cluster = Cluster(self._backend, data)
        self._exit = ExitStack()
        self._parallel: Parallel | None = None
        self._payload: Any = data

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._exit.__exit__(*error)

    def map(
        self,
        function: Callable[..., Any],
        tasks: Sequence[tuple[Any, ...]],
        *,
        processes_only: bool = False,
        worth_it: bool = True,
    ) -> list[Any]:
        """Return ``function(data, *task)`` for each task, in order.

        Work stays in this process if it is ``processes_only`` and joblib would use
        threads, or if it is not ``worth_it`` and the user did not set up a cluster.
        """
        helps = self.side_by_side and not (processes_only and self._threads)
        results = []
        if not (self.on_cluster or (helps and worth_it)):
            for task in tasks:
                self.clock.check()
                results.append(function(self.data, *task))
            return results
        # The clock is read between rounds, so under a limit each worker gets one task.
        size = effective_n_jobs(self.n_jobs) if self.clock.limited else len(tasks)
        size = max(size, 1)
        for start in range(0, len(tasks), size):
            self.clock.check()
            parcels = [Parcel((function, task)) for task in tasks[start : start + size]]
            results += [parcel.content for parcel in self._send(parcels)]
        return results

    def _send(self, parcels: list[Parcel]) -> list[Parcel]:
        if self.on_cluster:
            return self._cluster.call(parcels)
        if self._parallel is None:
            self._parallel = self._exit.enter_context(Parallel(self.n_jobs))
            self._payload = self._pack()
        return self._parallel(delayed(_run)(self._payload, own) for own in parcels)

    def _pack(self) -> Any:
        if self._threads or is_slice_container(self.data.X):
            return self.data
        # joblib shares a large array once, but pickles frames and texts for each
        # task. As one array of bytes all of them are shared, and arrive writable.
        return np.frombuffer(pickle.dumps(self.data, protocol=5), dtype=np.uint8)


def _run(payload: Any, work: Parcel) -> Parcel:
    data = pickle.loads(payload.data) if isinstance(payload, np.ndarray) else payload
    return call_parcel(data, work)
