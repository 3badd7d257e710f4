"""indexer serve"""

from typing import Annotated

import typer

import indexer
from indexer.cli import output
from indexer.cli.options import AsJson, IndexFolder


def serve(
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any free one.")] = 8765,
    host: Annotated[
        str,
        typer.Option(metavar="NAME", help="0.0.0.0 lets other devices in, with a token in the address."),
    ] = "127.0.0.1",
    index: IndexFolder = None,
    as_json: AsJson = False,
) -> None:
    """Search and look at photos in your browser."""
    announced = False

    def announce(address: str) -> None:
        nonlocal announced
        announced = True
        if as_json:
            output.show_json({"address": address})
        else:
            output.line(address)
        if "token=" in address:
            output.notice("Whoever has this address can see your photos, and it travels unencrypted.")
        output.notice("Open this address in your browser. Ctrl-C stops the server.")

    try:
        indexer.Index(index).serve(port=port, host=host, ready=announce)
    except indexer.StoppedError as stop:
        if not announced:
            raise
        raise typer.Exit(stop.exit_status) from None  # Its usual end, and --json has had its one value.
