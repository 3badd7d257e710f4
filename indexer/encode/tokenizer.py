"""Text to open_clip's own tokens, without open_clip, whose import takes seconds.

CLIP's is our own, because the `tokenizers` library would take 226 ms of a cold search, against 17.
"""

import re
import string
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

MERGES_FILE = "clip-merges.txt"
HUB_TOKENIZER_FILE = "tokenizer.json"

Tokenizer = Callable[[str], list[int]]

_MARKS = ("<start_of_text>", "<end_of_text>")
_WORD_END = "</w>"
_WHOLE_WORDS = "|".join([*_MARKS, "'s", "'t", "'re", "'ve", "'m", "'ll", "'d"])
_ASCII_WORDS = _WHOLE_WORDS + r"|[a-z]+|[0-9]|[^\sa-z0-9]+"
_ANY_WORDS = _WHOLE_WORDS + r"|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def open_tokenizer(folder: Path, settings: dict[str, Any]) -> Tokenizer:
    """A function from a text to its tokens, cut or padded to the tower's length."""
    length, style, padding = settings["length"], settings["clean"], settings["padding"]
    split: Tokenizer
    if settings["kind"] == "clip":
        split = _BytePairs(folder / MERGES_FILE, length).tokens
    elif settings["kind"] == "excerpts":
        from indexer.encode.vocabulary import Vocabulary

        vocabulary = Vocabulary(folder)
        split = lambda text: hub_tokenizer(vocabulary.excerpt_for(text), length)(text)  # noqa: E731
    else:
        split = hub_tokenizer(folder / HUB_TOKENIZER_FILE, length)

    def tokenize(text: str) -> list[int]:
        tokens = split(_clean(text, style))
        return tokens + [padding] * (length - len(tokens))

    return tokenize


def _clean(text: str, style: str) -> str:
    # The repairs leave plain ASCII as it is, and importing them would slow most searches for nothing.
    if not (text.isascii() and text.isprintable()) or "&" in text:
        import html

        import ftfy

        text = html.unescape(html.unescape(ftfy.fix_text(text)))
    if style in ("canonicalize", "whitespace_underscore"):
        text = text.replace("_", " ")
    if style == "canonicalize":
        text = text.translate(str.maketrans("", "", string.punctuation))
    text = " ".join(text.split())
    return text.lower() if style in ("lower", "canonicalize") else text


class _BytePairs:
    """CLIP's vocabulary: 256 bytes, the same at a word's end, a token for each merge, then the marks."""

    def __init__(self, merges: Path, length: int) -> None:
        lines = merges.read_bytes().decode().split("\n")
        self._merged = dict(zip(lines, range(512, 512 + len(lines)), strict=True))
        self._marks = {mark: 512 + len(lines) + place for place, mark in enumerate(_MARKS)}
        self._length = length
        # In the merges a visible byte stands for itself, and the others for the letters from U+0100 on.
        visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
        hidden = sorted(set(range(256)) - set(visible))
        letters = map(chr, [*visible, *range(256, 256 + len(hidden))])
        self._bytes = dict(zip(visible + hidden, enumerate(letters), strict=True))

    def tokens(self, text: str) -> list[int]:
        start, end = self._marks.values()
        body = (token for word in _words(text) for token in self._split(word))
        return [start, *islice(body, self._length - 2), end]

    def _split(self, word: str) -> list[int]:
        if word in self._marks:
            return [self._marks[word]]
        pieces = [self._bytes[byte] for byte in word.encode()]
        pieces[-1] = (pieces[-1][0] + 256, pieces[-1][1] + _WORD_END)
        while True:
            joins = [self._merged.get(f"{left} {right}") for (_, left), (_, right) in pairwise(pieces)]
            earliest = min(filter(None, joins), default=None)
            if earliest is None:
                return [token for token, _ in pieces]
            joined, place = [], 0
            while place < len(pieces):
                if place < len(joins) and joins[place] == earliest:
                    joined.append((earliest, pieces[place][1] + pieces[place + 1][1]))
                    place += 2
                else:
                    joined.append(pieces[place])
                    place += 1
            pieces = joined


def _words(text: str) -> Iterator[str]:
    if text.isascii():
        return (match[0] for match in re.finditer(_ASCII_WORDS, text, re.IGNORECASE))
    import regex

    return (match[0] for match in regex.finditer(_ANY_WORDS, text, regex.IGNORECASE))


def hub_tokenizer(source: Path | str, length: int) -> Tokenizer:
    """From a `tokenizer.json`, or its text. Its tokens are cut to `length`, and not padded."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_str(
        source if isinstance(source, str) else source.read_text("utf-8")
    )
    if hasattr(tokenizer, "compile"):
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(max_length=length)
        tokenizer = tokenizer.compile()
    else:  # Before 1.0, which transformers still asks for.
        tokenizer.no_padding()
        tokenizer.enable_truncation(length)
    return lambda text: list(tokenizer.encode(text).ids)
