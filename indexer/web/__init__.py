"""The HTTP API and the page, as a skin over the public `Index`.

`server` listens, `access` guards, and `app` holds the routes. A route is a typed function: `signatures` reads
its keywords, by which requests are checked and from which `openapi` describes it.
"""
