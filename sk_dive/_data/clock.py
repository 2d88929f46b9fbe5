"""The ``max_time`` of a fit."""

import math
import time


class OutOfTime(BaseException):
    """Ends a fit's training. Like KeyboardInterrupt, it is no member's failure."""


class Clock:
    """Counts wall time from its creation. The fit sets ``enforced`` once it may end."""

    def __init__(self, max_time: float | None = None) -> None:
        self.limited, self.enforced = max_time is not None, False
        self._end = time.monotonic() + (max_time or math.inf)

    @property
    def expired(self) -> bool:
        return time.monotonic() > self._end

    def check(self) -> None:
        """Raise :class:`OutOfTime` if the fit should end now."""
        if self.enforced and self.expired:
            raise OutOfTime
