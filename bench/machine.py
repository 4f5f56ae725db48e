"""What Linux says about this machine and the server's processes."""

import os
import platform
import re
import time
from contextlib import suppress
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


def describe() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = _kilobytes(Path("/proc/meminfo"), "MemTotal") / 2**20
    return (
        f"{CORES} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB, "
        f"Linux {platform.release().partition('-')[0]}"
    )


def server_cpu_seconds(postmaster: int) -> float:
    """CPU time so far of the postmaster and its children, living and dead."""
    living = 0.0
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(OSError):  # It has just ended, and is among the dead below.
            if pid == postmaster or int(_stat(pid)[1]) == postmaster:
                # The clock that clock_getcpuclockid(3) names; /proc counts only whole ticks.
                living += time.clock_gettime(~pid << 3 | 2)
    dead_user, dead_system = _stat(postmaster)[13:15]
    return living + (int(dead_user) + int(dead_system)) / os.sysconf("SC_CLK_TCK")


def stolen_seconds() -> float:
    """For how long so far, on average over its cores, the host has kept this machine waiting."""
    everything, *cores = re.findall(r"^cpu\d* +(.*)", Path("/proc/stat").read_text(), re.MULTILINE)
    return int(everything.split()[7]) / os.sysconf("SC_CLK_TCK") / len(cores)


def private_bytes(pid: int) -> int:
    """A process's own resident memory: its heap, whoever allocated it, and no shared buffers."""
    return _kilobytes(Path(f"/proc/{pid}/status"), "RssAnon") * 1024


def _stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat that follow the command's name."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _kilobytes(file: Path, key: str) -> int:
    return int(file.read_text().partition(f"{key}:")[2].split()[0])
