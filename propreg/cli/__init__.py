"""The `propreg` command. Nothing heavy is imported until the arguments have been read."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from propreg.cli.arguments import parse
from propreg.errors import PropregError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 when it is done, 2 after a mistake, and 130 when it is interrupted."""
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        from propreg.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            getattr(commands, arguments.command)(arguments)
        sys.stdout.flush()
    except PropregError as error:
        _say("error", error)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # A reader such as `head` has had enough. Python would otherwise complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _say(kind: str, message: object) -> None:
    from propreg.report.escaping import one_line

    print(f"propreg: {kind}: {one_line(str(message))}", file=sys.stderr)
