"""The command line. Heavy libraries load inside each verb, so that `--help` answers at once."""

import io
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import CycloptsError

from spikedet.cli.verbs import app
from spikedet.support.errors import SpikedetError
from spikedet.support.text import printable

MISTAKE = 2
BROKEN_PIPE = 141


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # for terminals that lack × or µ
    # Leaving by an exception lets files that are being written remove their scratch copies.
    for stop in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(stop) == signal.SIG_DFL:  # under nohup it stays ignored
            signal.signal(stop, lambda number, frame: sys.exit(128 + number))
    try:
        app(arguments, exit_on_error=False, print_error=False, result_action="return_none")
    except CycloptsError as error:
        _fail(f"{error}\nSee: {' '.join(['spikedet', *(error.command_chain or ()), '--help'])}")
    except SpikedetError as error:
        _fail(str(error))
    except BrokenPipeError:
        sys.exit(BROKEN_PIPE)
    except OSError as error:
        _fail(f"{error.filename or 'A file'}: {error.strerror or error}.")
    except MemoryError:
        _fail("There is not enough memory. Try a smaller model or input.")


def _fail(message: str) -> NoReturn:
    print("error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(MISTAKE)
