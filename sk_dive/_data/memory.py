"""Refuse work that cannot fit in memory before any of it is done."""

import math
import os
import sys
from pathlib import Path

#: Smaller work is let through without asking the system.
_SMALL = 2**26
_CONTAINER_LIMITS = "memory.max", "memory/memory.limit_in_bytes"


def check_memory(n_bytes: float, work: str, way_out: str) -> None:
    """Raise MemoryError if ``work``, of about ``n_bytes``, is over the limit."""
    if n_bytes > _SMALL and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{work} would take about {n_bytes / 1e9:,.1f} GB, and this process can "
            f"have {limit / 1e9:,.1f} GB; {way_out}."
        )


def memory_limit() -> float:
    """Return the least of physical memory, the container's limit and ``ulimit -v``."""
    if sys.platform == "win32":
        return math.inf
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    limits = [os.sysconf("SC_PHYS_PAGES") * page]
    for name in _CONTAINER_LIMITS:
        limits += _numbers_in(Path("/sys/fs/cgroup", name))
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        pages_in_use = sum(_numbers_in(Path("/proc/self/statm"))[:1])
        limits.append(address_space - pages_in_use * page)
    return min(limits)


def _numbers_in(path: Path) -> list[int]:
    words = path.read_text().split() if os.access(path, os.R_OK) else []
    return [int(word) for word in words if word.isdigit()]
