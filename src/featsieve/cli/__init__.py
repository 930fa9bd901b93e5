"""The command: arguments in, a summary out.

Each command imports what it needs, so that help and `apply` start quickly.
"""

import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, UnusedCliTokensError

import featsieve as fs
from featsieve.cli.apply import apply
from featsieve.cli.spatial import spatial
from featsieve.cli.training import demo, rank, select
from featsieve.report.text import printable

BAD_INPUT = 2
INTERRUPTED = 130

app = App(
    name="featsieve",
    help="Find the inputs a model needs, with a reason for each and a held-out check.",
    version=fs.__version__,
    help_format="markdown",
    suppress_keyboard_interrupt=False,
)
COMMANDS: list[Callable[..., None]] = [demo, select, apply, rank, spatial]
for place, command in enumerate(COMMANDS):
    app.command(command, sort_key=place)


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
