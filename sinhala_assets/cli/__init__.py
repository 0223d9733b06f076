"""The `sinhala-assets` program. A command's module is imported only when that command runs."""

import atexit
import json
import os
import sys
from argparse import Namespace
from importlib import import_module

from sinhala_assets.cli import signals
from sinhala_assets.cli.arguments import parse, with_flags
from sinhala_assets.errors import UserError, explained

_JOBS = ("run", "audit", "dataset", "finetune", "evaluate", "export")
# Their silence is no work: they wait for a client, or for standard input.
_WAIT_FOR_OTHERS = ("serve", "ui", "record", "normalize")


def program() -> int:
    """Runs `main` as a process. It skips taking torch or Dagster apart at exit, which costs seconds."""
    status = None

    # Registered first, so it runs after every other exit handler.
    @atexit.register
    def leave() -> None:
        if status is not None and ("torch" in sys.modules or "dagster" in sys.modules):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)

    signals.listen()
    # A file's name need not be UTF-8.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main()
    return status


def main(argv: list[str] | None = None) -> int:
    """Runs one command, turns its errors into a message, and returns the exit status."""
    arguments = parse(sys.argv[1:] if argv is None else argv)
    try:
        if arguments.command in ("convert", "pack", "run"):
            # They multiply no matrices, and numpy's idle BLAS threads would spin on a core.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        status = _run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        print("Interrupted. No finished file was changed.", file=sys.stderr)
        return 128 + (signals.received() or 2)
    except (UserError, OSError, ModuleNotFoundError) as caught:
        if isinstance(caught, ModuleNotFoundError):
            from sinhala_assets.install import missing_package

            caught = missing_package(caught)
        error = with_flags(str(explained(caught)), arguments)
        print(f"error: {error}", file=sys.stderr)
        if getattr(arguments, "json", False):
            empty: dict[str, object] = {"assets": {}, "checks": []} if arguments.command in _JOBS else {}
            print(json.dumps({"ok": False, "error": error, **empty}))
        return 1


def _run(arguments: Namespace) -> int:
    def run() -> int:
        name = arguments.command.replace("-", "_")
        module, function = ("jobs", name) if name in _JOBS else (name, "main")
        return int(getattr(import_module(f"sinhala_assets.cli.{module}"), function)(arguments))

    # `check` takes less time than importing the log would.
    if arguments.command == "check":
        return run()
    from sinhala_assets.cli.progress import heartbeat, show_log

    show_log()
    if arguments.command in _WAIT_FOR_OTHERS:
        return run()
    with heartbeat():
        return run()
