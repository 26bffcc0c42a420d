"""Keeps the supervisor out of the agent's reach, and its privileges out of the agent's hands."""

import ctypes
import os
import struct

_SET_DUMPABLE, _DROP_FROM_BOUNDING_SET, _SET_SUBREAPER = 4, 24, 36
_NET_ADMIN, _SYS_RESOURCE = 12, 24
_CAPABILITY_VERSION = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def lock_down() -> None:
    """Process 1 ignores the agent's signals; undumpable, it hides its memory and pipes from it too."""
    for capability in (_NET_ADMIN, _SYS_RESOURCE):
        _prctl(_DROP_FROM_BOUNDING_SET, capability)
    header = struct.pack("Ii", _CAPABILITY_VERSION, 0)
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted and inheritable, in two halves
    _check(_libc.capget(header, sets))
    for index in range(3):
        sets[index] &= ~(1 << _NET_ADMIN | 1 << _SYS_RESOURCE)
    _check(_libc.capset(header, sets))
    _prctl(_SET_DUMPABLE, 0)


def become_command() -> None:
    """Call in a child, once it holds none of the supervisor's descriptors."""
    # Its orphans stay its descendants, so a time-out finds even those that detached themselves.
    _prctl(_SET_SUBREAPER, 1)
    _prctl(_SET_DUMPABLE, 1)
    # Short of memory, the kernel then kills commands and never the supervisor.
    score = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    os.write(score, b"1000")


def _prctl(option: int, value: int) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
