"""The list of commands, and how every one of them ends."""

import gc
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer
from typer.core import TyperGroup

import indexer
from indexer.cli import build, datasets, duplicates, facts, maintenance, output, quarantine, search, serve
from indexer.cli.options import NoRepeats
from indexer.workers import limits


class _Commands(TyperGroup):
    def list_commands(self, ctx: object) -> list[str]:
        """Typer puts groups last, and `quarantine` belongs beside `status`."""
        names = [name for name in self.commands if name != "quarantine"]
        names.insert(names.index("status") + 1, "quarantine")
        return names


app = typer.Typer(
    name="indexer",
    cls=_Commands,
    help="Photo search by meaning, from a build that no file can stop.",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=NoRepeats)(build.build)
app.command(cls=NoRepeats)(search.search)
app.command()(facts.show)
app.command(cls=NoRepeats)(facts.facets)
app.command()(serve.serve)
app.command()(maintenance.status)
app.add_typer(quarantine.app, name="quarantine")
app.command(cls=NoRepeats)(duplicates.duplicates)
app.command(cls=NoRepeats)(datasets.export)
app.command(cls=NoRepeats)(datasets.classify)
app.command("import", cls=NoRepeats)(maintenance.import_)
app.command()(build.history)
app.command()(maintenance.models)
app.command()(maintenance.check)
app.command()(maintenance.forget)
app.command()(maintenance.relocate)
app.command()(maintenance.backup)


def _show_version(wanted: bool) -> None:
    if wanted:
        output.line(f"indexer {indexer.__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
        raise typer.Exit(2)
    if context.invoked_subcommand != "build":
        # These use one BLAS thread. Saying so before numpy loads saves starting the others, and
        # OpenBLAS answers a thread that it cannot start with SIGINT.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if context.invoked_subcommand == "search":
        gc.disable()  # It is mostly imports, which leave nothing to collect.


def _stop(number: int, _frame: object) -> NoReturn:
    output.note_stop()
    message = f"Stopped by {signal.Signals(number).name}."
    if sys.argv[1:2] == ["build"]:
        message += " Finished work is saved: run the same command to go on."
    raise indexer.StoppedError(message, number)


def _run() -> int:
    try:
        with limits.explained():
            # On Windows, Typer would expand the * of an --exclude or a query against the current folder.
            return app(prog_name="indexer", standalone_mode=False, windows_expand_args=False) or 0
    except indexer.IndexerError as error:
        return output.fail(error.code, error.message, error.exit_status)
    except typer.TyperException as error:
        command = context.command_path if (context := getattr(error, "ctx", None)) else "indexer"
        return output.fail("usage", f"{error.format_message()} See: {command} --help", 2)
    except FileNotFoundError:
        try:
            os.getcwd()
        except FileNotFoundError:
            return output.fail("path", "The current folder has been deleted. Change to another with cd.", 1)
        raise


def main() -> NoReturn:
    output.prepare_streams()
    try:
        for number in output.STOP_SIGNALS:
            signal.signal(number, _stop)
        exit_status = _run()
        output.flush()
        os._exit(exit_status)  # Tearing down FAISS and OpenVINO would add a tenth to a cold search.
    except indexer.IndexerError as error:  # A stop or a full disk, while the last words were written.
        output.notice(error.message)
        os._exit(error.exit_status)
