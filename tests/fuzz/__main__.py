"""`python -m tests.fuzz KIND FIRST STOP` runs the cases with those seeds, and prints each one's outcome.

A case makes a damaged file and checks what spikedet makes of it. It may raise SpikedetError, and nothing else.
"""

import importlib
import logging
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from random import Random

from spikedet import SpikedetError

CPU_SECONDS = 20  # for one case, after which the process ends
MEMORY_BYTES = 2**31


def outcome(case, seed):
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        try:
            return case(Random(seed), Path(folder)) or "read"
        except SpikedetError:
            return "refused"
        except MemoryError:  # which the command line turns into a message
            return "out-of-memory"
        except BaseException as error:  # a Rust library's panic is no Exception
            traceback.print_exc(limit=-3)
            return f"FAILED {type(error).__name__}"


if __name__ == "__main__":
    kind, first, stop = sys.argv[1:]
    case = importlib.import_module(f"tests.fuzz.{kind}").case
    logging.disable()
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    for seed in range(int(first), int(stop)):
        print(seed, end=" ", flush=True)  # so that a crash shows its seed
        print(outcome(case, seed))
