"""The limits on a model's size, and refusing work that cannot fit in memory."""

import os
import re
from pathlib import Path

MAX_WEIGHTS, MAX_LABELS, MAX_LINKED_LABELS = 2**31 - 1, 100_000, 5_000
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


def parse_size(size: float | str) -> int:
    """Bytes, from a number or from text such as "500MB" or "4G"."""
    found = re.fullmatch(r"(\d+\.?\d*(?:E\+?\d+)?) *([KMGT]?)I?B?", str(size).strip().upper())
    if not found or float(found[1]) == 0:
        raise ValueError(f'memory must be a number of bytes or text such as "4GB", not {size!r}')
    return int(float(found[1]) * _UNITS[found[2]])


def free_memory() -> int:
    """The bytes that this process could still take."""
    limits = [1 << 62]
    if hasattr(os, "sysconf"):
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path, pattern, unit in (
        ("/proc/meminfo", r"MemAvailable: +(\d+)", 1024),
        ("/sys/fs/cgroup/memory.max", r"(\d+)", 1),
    ):
        if os.access(path, os.R_OK) and (found := re.search(pattern, Path(path).read_text())):
            limits.append(int(found[1]) * unit)
    return min(limit for limit in limits if limit > 0)


def require(size: int, what: str, remedy: str) -> None:
    """Raise MemoryError before `size` bytes are allocated, if they are not to be had."""
    if size > 1 << 28 and size > (free := free_memory()):
        raise MemoryError(
            f"{what} would need about {size / 2**30:,.1f} GB of memory, "
            f"and {free / 2**30:,.1f} GB is free: {remedy}"
        )
