"""What ``verbose=1`` prints: a line for each task of a fit, renewed as it goes.

The bar is found through a context variable, so that the code that trains a member can
report to it without its being passed down, or pickled for a worker.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

#: The seconds between two renewals of the line while a member trains.
_TICK = 1.0


class ProgressBar:
    """Writes to stderr, unless it is not ``shown``."""

    def __init__(self, *, shown: bool) -> None:
        self._shown = shown
        self._line: tqdm | None = None
        self._task = self._place = self._member = ""
        # The ticking thread must not redraw a line that has just been closed.
        self._lock = threading.Lock()

    def begin(self, task: str) -> None:
        """Leave the last task's line as it is, and start one for this task."""
        if self._shown:
            self.end()
            self._task = task
            self._line = tqdm(
                desc=task, bar_format="{elapsed} {desc}{postfix}", dynamic_ncols=True
            )

    def at(self, place: str, member: str) -> None:
        """Show the fold and stage. ``member`` is a format for a member's number."""
        if self._line is not None:
            self._place, self._member = place, member
            self._line.set_description_str(f"{self._task}, {place}")

    def training(self, index: int) -> None:
        """Show which member trains now, if it does so in this process."""
        if self._line is not None:
            member = self._member.format(index + 1)
            self._line.set_description_str(f"{self._task}, {self._place}, {member}")

    def scored(self, validation_score: float) -> None:
        """Show the score of the task's best candidate so far."""
        if self._line is not None and not math.isnan(validation_score):
            self._line.set_postfix(validation_score=validation_score)

    def end(self) -> None:
        """Close the line, with the task's time and score."""
        with self._lock:
            line, self._line = self._line, None
            if line is not None:
                line.set_description_str(self._task, refresh=False)
                line.close()

    def tick_until(self, finished: threading.Event) -> None:
        """Keep the line's clock running, however long one member takes."""
        while not finished.wait(_TICK):
            with self._lock:
                if self._line is not None:
                    self._line.refresh()


_HIDDEN = ProgressBar(shown=False)
_current = ContextVar("progress_bar", default=_HIDDEN)


def progress_bar() -> ProgressBar:
    """Return the bar of the innermost fit that is running in this thread."""
    return _current.get()


@contextmanager
def showing_progress(verbose: int) -> Iterator[None]:
    """Open a bar for the block, which is hidden unless ``verbose``."""
    bar, finished = ProgressBar(shown=bool(verbose)), threading.Event()
    token = _current.set(bar)
    try:
        if verbose:
            threading.Thread(
                target=bar.tick_until, args=[finished], daemon=True
            ).start()
        yield
    finally:
        finished.set()
        bar.end()
        _current.reset(token)
