"""Hits as a row of thumbnails, for notebooks."""

import base64
import html
from collections.abc import Callable, Sequence

from indexer.results import Hit

MOST_SHOWN = 60
_SIDE = 180
_BOX = f"width:{_SIDE}px;height:{_SIDE}px"


def gallery(hits: Sequence[Hit], thumbnails: Callable[[Sequence[Hit], int], list[bytes | None]]) -> str:
    shown = hits[:MOST_SHOWN]
    figures = "".join(map(_figure, shown, thumbnails(shown, 2 * _SIDE)))
    more = f"<p>and {len(hits) - len(shown):,} more</p>" if len(hits) > len(shown) else ""
    return f'<div style="display:flex;flex-wrap:wrap;gap:12px">{figures}</div>{more}'


def _figure(hit: Hit, jpeg: bytes | None) -> str:
    if jpeg is None:
        word = "offline" if hit.offline else "no preview"
        picture = f'<div style="{_BOX};display:grid;place-items:center;background:#8882">{word}</div>'
    else:
        source = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        picture = f'<img src="{source}" alt="" style="{_BOX};object-fit:contain">'
    return (
        f'<figure title="{_text(str(hit.path))}" style="margin:0;width:{_SIDE}px">{picture}'
        '<figcaption class="tex2jax_ignore mathjax_ignore" '
        'style="font-size:12px;overflow:hidden;text-overflow:ellipsis;white-space:nowrap">'
        f"<b>{hit.score:.3f}</b> {_text(hit.path.name)}</figcaption></figure>"
    )


def _text(name: str) -> str:
    return html.escape(name.encode(errors="replace").decode())
