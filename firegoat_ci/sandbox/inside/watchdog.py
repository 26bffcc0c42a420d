"""Holds a sandbox to its limits, the same way on every back end. The kernel's own limits stand behind it."""

import os
import resource
import time

from . import processes

INTERVAL_S = 0.25
_PAGE = resource.getpagesize()
_EVERYONE = -1


class Watchdog:
    def __init__(self, memory_bytes: int, disk_bytes: int, max_processes: int) -> None:
        self._memory_bytes = memory_bytes
        self._disk_bytes = disk_bytes
        self._max_processes = max_processes
        self._started = time.time()
        self._measure_disk_below = _free_disk() - disk_bytes

    def check(self) -> str | None:
        """Kills what is past a limit, and says which."""
        pids = processes.others()
        if len(pids) > self._max_processes:
            processes.signal(_EVERYONE)
            return f"It started more than {self._max_processes} processes, so they were killed."
        if largest := self._largest_past_memory(pids):
            processes.signal(largest)
            return f"It used more than {self._memory_bytes >> 20} MB of memory, so a process was killed."
        if self._past_disk(pids):
            processes.signal(_EVERYONE)
            return f"It wrote more than {self._disk_bytes >> 20} MB to disk, so its processes were killed."
        return None

    def _largest_past_memory(self, pids: list[int]) -> int | None:
        pages = sum(int(statm.split()[1]) for pid in pids if (statm := processes.read_proc(pid, "statm")))
        if pages * _PAGE <= self._memory_bytes:
            return None
        # Forked workers share most of their pages. Counting each page once is slower, so it comes second.
        sizes = {pid: _proportional_memory(pid) for pid in pids}
        return max(sizes, key=sizes.__getitem__) if sum(sizes.values()) > self._memory_bytes else None

    def _past_disk(self, pids: list[int]) -> bool:
        # Others share the disk, so its free space says only when a count of our own files is worth it.
        free = _free_disk()
        if free >= self._measure_disk_below:
            return False
        used = self._written(pids)
        self._measure_disk_below = free - max(self._disk_bytes - used, 32 << 20)
        return used > self._disk_bytes

    def _written(self, pids: list[int]) -> int:
        sizes = {}
        # Open descriptors lead to files that are deleted and still take up space.
        folders = ["/", *(f"/proc/{pid}/fd" for pid in pids)]
        while folders:
            folder = folders.pop()
            descriptors = folder.startswith("/proc/")
            try:
                for entry in os.scandir(folder):
                    status = entry.stat(follow_symlinks=descriptors)
                    if status.st_ctime >= self._started:
                        sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
                    if entry.is_dir(follow_symlinks=False) and entry.path not in ("/proc", "/sys"):
                        folders.append(entry.path)
            except OSError:
                continue
        return sum(sizes.values())


def _proportional_memory(pid: int) -> int:
    if share := processes.read_proc(pid, "smaps_rollup").partition(b"\nPss:")[2]:
        return int(share.split()[0]) << 10
    # An undumpable process hides that file.
    statm = processes.read_proc(pid, "statm")
    return int(statm.split()[1]) * _PAGE if statm else 0


def _free_disk() -> int:
    status = os.statvfs("/")
    return status.f_bavail * status.f_frsize
