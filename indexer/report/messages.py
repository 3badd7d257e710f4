"""Every error and notice is one or two sentences: the cause, then the remedy.

One that suggests a command is a `Message`, so that whoever shows it can complete or reword that part:

    PathError(Message(f"{path} is offline. To drop it: ", Command("forget", path)))

An f-string or `+` gives plain text again, so put one message inside another as a part.
"""

import os
import re
import shlex
from typing import Any, Self


class Command(str):
    """A command of ours, as it is pasted into a shell. `words` follow `indexer`, and are not quoted."""

    words: tuple[str, ...]

    def __new__(cls, *words: str) -> Self:
        command = super().__new__(cls, " ".join(["indexer", *map(quoted, words)]))
        command.words = words
        return command

    def __reduce__(self) -> tuple[Any, ...]:
        return Command, self.words


class Option(str):
    """Names the option `flag` or what was given for it, which the page calls something else."""

    flag: str

    def __new__(cls, flag: str, text: str | None = None) -> Self:
        option = super().__new__(cls, text or flag)
        option.flag = flag
        return option


class Message(str):
    """The text of its `parts`, which are plain text, commands and options."""

    parts: tuple[str, ...]

    def __new__(cls, *parts: str) -> Self:
        message = super().__new__(cls, "".join(parts))
        message.parts = tuple(inner for part in parts for inner in getattr(part, "parts", [part]))
        return message

    def on_index(self, folder: str | None) -> "Message":
        """With commands that reach the index in `folder`. They reach the default one as they are."""
        where = () if folder is None else ("--index", folder)
        return Message(*(Command(*p.words, *where) if isinstance(p, Command) else p for p in self.parts))


def quoted(word: str) -> str:
    """For a shell. What cannot be printed is spelled in bytes, so that a pasted name is still the same."""
    if os.name == "nt":  # cmd knows only double quotes, and in those PowerShell would expand $ and `.
        if re.fullmatch(r"[\w+=:./\\-]+", word):
            return word
        if not re.search(r'[$`"%]', word):
            return f'"{word}\\"' if word.endswith("\\") else f'"{word}"'
        return "'" + word.replace("'", "''") + "'"
    if word.isprintable():
        return shlex.quote(word)
    spelled = (
        letter
        if letter.isprintable() and letter not in "\\'!"
        else "".join(f"\\{byte:03o}" for byte in os.fsencode(letter))
        for letter in word
    )
    return f"$'{''.join(spelled)}'"
