"""What every command does around its work: the compile cache, warnings and the exit status."""

import io
import sys
import warnings
from typing import Any, NoReturn

import click

import gpssm
from gpssm.cli.signals import ending_at_once
from gpssm.cli.wording import with_flags

FAILED, MISTAKE, INTERRUPTED = 1, 2, 130


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # for names that it cannot encode
        with ending_at_once(), warnings.catch_warnings():
            warnings.showwarning = self._warn
            gpssm.enable_compile_cache()
            try:
                super().invoke(ctx)
            except gpssm.DataError as error:
                self._end(MISTAKE, error)
            except gpssm.FitError as error:
                self._end(FAILED, error)
            except MemoryError:
                self._end(FAILED, "Out of memory. Use fewer rows, states or paths.")
            except OSError as error:
                place = error.filename or "standard output"
                self._end(MISTAKE, f"{place}: cannot be written: {error.strerror or error}.")

    def _say(self, kind: str, message: object) -> None:
        flags = [flag for parameter in self.params for flag in parameter.opts]
        click.echo(f"{kind}: {with_flags(str(message), flags)}", err=True)

    def _warn(self, message: Warning | str, *_: Any, **__: Any) -> None:
        self._say("Warning", message)

    def _end(self, status: int, message: object) -> NoReturn:
        self._say("Error", message)
        raise click.exceptions.Exit(status)
