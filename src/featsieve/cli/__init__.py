"""The command: arguments in, a summary out."""

import os
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError, UnusedCliTokensError

from featsieve.cli.commands import app
from featsieve.report.text import printable

BAD_INPUT = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except UnusedCliTokensError as error:
        _refuse(f"{str(error).rstrip('.')}. Put quotes around a name that holds spaces.")
    except (ValueError, OSError, CycloptsError, ModuleNotFoundError) as error:
        _refuse(str(error))
    except KeyboardInterrupt:
        print("featsieve: interrupted; no file was changed.", file=sys.stderr)
        sys.exit(INTERRUPTED)


def _refuse(message: str) -> None:
    print(f"featsieve: {printable(message)}", file=sys.stderr)
    sys.exit(BAD_INPUT)
