"""Text as it is searched: blind to case and accents, and cut into tokens that can mean nothing to FTS5.

A token is ASCII letters and digits, and any other character that is not ASCII. In a file's facts its first
letter says which fact it is from.
"""

import functools
import os
import re
import unicodedata
from collections.abc import Sequence

# Letters that Unicode does not take apart, as their own languages write them without accents.
_PLAIN = {
    "ø": "o",
    "đ": "d",
    "ð": "d",
    "ł": "l",
    "ı": "i",
    "ħ": "h",
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    "’": "'",
}
_ACCENTS = [*range(0x300, 0x370), *range(0x591, 0x5BE), *range(0x64B, 0x653), 0xAD, 0xFE0F]
_FOLDS = str.maketrans(_PLAIN | dict.fromkeys(map(chr, _ACCENTS), "") | {"\0": " "})
# Signs become their full-width twins, which folded text never has, so C++ and C# stay two tokens.
_TWINS = {code: code + 0xFEE0 if code > 32 else 0x3000 for code in range(128) if not chr(code).isalnum()}
_ASCII_WORD = re.compile(r"[a-z]+|[1-9][0-9]*|0(?![0-9])")
_ASCII_WORD_OR_END = re.compile(f"{_ASCII_WORD.pattern}|/")


def folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    plain = unicodedata.normalize("NFKD", text.encode(errors="replace").decode()).casefold()
    return unicodedata.normalize("NFC", plain.translate(_FOLDS))


def words(text: str) -> list[str]:
    """Runs of letters or of digits, so that DSC03589 has 3589. Scripts without spaces go letter by letter."""
    text = folded(text)
    return (_ASCII_WORD if text.isascii() else _any_word()).findall(text)


@functools.cache
def _any_word() -> re.Pattern[str]:
    unspaced = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af"
    indic = "\u0900-\u0963\u0970-\u0dff"  # Their vowel signs are no letters to `re`.
    return re.compile(rf"[{unspaced}]|(?:[^\W\d_{unspaced}]|[{indic}])+|[^\D0]\d*|0(?!\d)")


def spaced(text: str) -> str:
    """With a space before each word, so that `in` finds the words of one text at the start of another's."""
    return "".join(f" {word}" for word in words(text))


def has_start(text: str, start: str) -> bool:
    """Whether the words of `start` stand in the text, the last perhaps unfinished. Its zeros count."""
    if re.search(r"(?<!\d)0", start):
        text, start = (re.sub(r"(?<!\d)(?=\d)", "1", each) for each in (text, start))
    return spaced(start) in spaced(text)


def sure_words(start: str) -> list[str]:
    """The words of every text with this start, the last perhaps unfinished. Zeros lead to any number."""
    found = words(start)
    return found[:-1] if found[-1:] == ["0"] else found


def tokens(letter: str, text: str) -> str:
    """One for each word, in order."""
    return " ".join(letter + word for word in words(text))


def whole(letter: str, text: str) -> str:
    """One token for all of the text."""
    return letter + " ".join(folded(text).split()).translate(_TWINS)


def in_name(name: bytes) -> str:
    return " ".join(words(os.fsdecode(name)))


def in_names(names: Sequence[bytes]) -> list[str]:
    """The same for many, in half the time."""
    joined = b"/".join(names)
    if not joined.isascii() or joined.count(b"/") >= len(names):  # An archive's member may have slashes.
        return list(map(in_name, names))
    return " ".join(_ASCII_WORD_OR_END.findall(joined.decode().lower())).split("/")


def folded_place(name: str) -> str:
    """Saint-Denis and Saint Denis are one, and so are St. Ives and Saint Ives."""
    return " ".join("saint" if word in ("st", "sankt") else word for word in words(name))


def padded(parts: list[str]) -> str:
    """As stored, so that a run of tokens can be found with `instr`."""
    joined = " ".join(filter(None, parts))
    return f" {joined} " if joined else ""
