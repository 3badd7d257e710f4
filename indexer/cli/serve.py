"""indexer serve"""

import contextlib
import io
import sys
from typing import Annotated

import typer

import indexer
from indexer.cli import output
from indexer.cli.options import AsJson, IndexFolder
from indexer.cli.progress import ProgressDisplay


def serve(
    folders: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FOLDER]...", help="For --watch. Default: all that the index has."),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep the index current, as build --watch does.")
    ] = False,
    rescan_every: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How often --watch scans what it cannot watch. Default: 60."),
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any free one.")] = 8765,
    host: Annotated[
        str,
        typer.Option(metavar="NAME", help="0.0.0.0 lets in other devices that have the address."),
    ] = "127.0.0.1",
    originals: Annotated[
        bool, typer.Option("--originals", help="Let the page download original files, and play videos.")
    ] = False,
    manage: Annotated[
        bool, typer.Option("--manage", help="Let the page start a build, and release files from quarantine.")
    ] = False,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Open the page to every user of this machine. Loopback only.")
    ] = False,
    new_token: Annotated[
        bool, typer.Option("--new-token", help="Replace the token, so that earlier addresses stop working.")
    ] = False,
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Search and look at photos in your browser, or from a program over HTTP."""
    from indexer.web import access

    served, announced = indexer.Index(index), False

    def announce(address: str) -> None:
        nonlocal announced
        announced = True
        if as_json:
            output.show_json({"address": address})
        else:
            output.line(address)
        if not access.is_loopback(access.checked_host(host)):
            if sys.stderr.isatty():
                output.write(sys.stderr, _qr_code(address))
            can = "download your photos" if originals else "see your photos"
            also = " and start builds" if manage else ""
            output.notice(f"Whoever has this address can {can}{also}, and it travels unencrypted.")
        try:
            served.status()
        except indexer.NoIndexError as error:
            if not watch:
                output.notice(error.message)
        output.notice("Open this address in your browser. Ctrl-C stops the server.")

    try:
        with contextlib.closing(ProgressDisplay(only_notices=False)) as display:
            served.serve(
                folders or [],
                port=port,
                host=host,
                originals=originals,
                manage=manage,
                no_token=no_token,
                new_token=new_token,
                watch=watch,
                rescan_every=rescan_every,
                ready=announce,
                progress=display,
            )
    except indexer.StoppedError as stop:
        if not announced:
            raise
        raise typer.Exit(stop.exit_status) from None  # Its usual end, and --json has had its one value.


def _qr_code(address: str) -> str:
    """The code gets colours of its own, because a light terminal would show it inverted."""
    import segno

    drawn = io.StringIO()
    segno.make_qr(address, error="l").terminal(drawn, border=2, compact="utf" in sys.stderr.encoding.lower())
    return "".join(f"\x1b[97;40m{line}\x1b[0m\n" for line in drawn.getvalue().splitlines())
