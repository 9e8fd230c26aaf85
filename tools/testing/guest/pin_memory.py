# SPDX-License-Identifier: GPL-2.0
"""Registers an MR of each size on the command line, says `ready`, and stays."""

import mmap
import signal
import sys
from ctypes import addressof, c_char

from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD

LOCAL_WRITE = 1

pd = PD(Context(name="rxe0"))
buffers = [mmap.mmap(-1, int(size)) for size in sys.argv[1:]]
mrs = [MR(pd, len(it), LOCAL_WRITE, address=addressof(c_char.from_buffer(it))) for it in buffers]
print("ready", flush=True)
signal.pause()
