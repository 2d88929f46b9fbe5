"""Ctrl-C while a member trains."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C end the fit, even if the code inside catches it.

    scikit-learn's MLPs and skorch do, and return half trained as if all were well.
    """
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    interrupts: list[KeyboardInterrupt] = []

    def noting(*args: object) -> None:
        try:
            usual(*args)  # type: ignore[arg-type]
        except KeyboardInterrupt as interrupt:
            interrupts.append(interrupt)
            raise

    signal.signal(signal.SIGINT, noting)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if interrupts:
        raise interrupts[0]
