"""The private web page. It is handed an `Index`, and calls only its public methods."""

from indexer.web.server import serve

__all__ = ["serve"]
