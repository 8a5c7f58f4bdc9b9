"""The `propreg` command. Nothing heavy is imported until the arguments have been read."""

import sys
import warnings
from collections.abc import Sequence

from propreg.cli.arguments import parse
from propreg.cli.messages import say, standard_output
from propreg.errors import PropregError, within_memory


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 when it is done, 2 after a mistake, and 130 when it is interrupted."""
    try:
        try:
            _run(sys.argv[1:] if argv is None else argv)
        finally:
            with standard_output():
                sys.stdout.flush()
    except PropregError as error:
        say("error", error)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # A reader such as `head` has had enough.
        return 141
    return 0


@within_memory
def _run(argv: Sequence[str]) -> None:
    arguments = parse(argv)
    from propreg.cli import commands, screens, tables

    modules = {"means": tables, "contrasts": tables, "effects": tables, "many": screens}
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        getattr(modules.get(arguments.command, commands), arguments.command)(arguments)
