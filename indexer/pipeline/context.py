"""What a pipeline's two pools work with: its plan, the memory that it shares with workers, its events."""

import itertools
import mmap
from collections import defaultdict
from collections.abc import Callable
from typing import BinaryIO

from indexer.models import Model
from indexer.pipeline import budget
from indexer.pipeline.executor import Event, Notice, Setup
from indexer.pipeline.known import KnownContents
from indexer.spec.frame import Frame
from indexer.workers import platform, scoreboard
from indexer.workers.loop import Loop

CONTROL_SLOT = 0  # Holds a picture that any working encoder can encode.


class Context:
    """Pixels travel from decoders to encoders in the slots of one anonymous file, which bounds them."""

    def __init__(
        self, loop: Loop, model: Model, setup: Setup, given: budget.Resources, board_file: BinaryIO
    ) -> None:
        self.loop, self.model, self.options = loop, model, setup.options
        self.slot_bytes = model.frame.byte_count
        self.reader = setup.reader
        if setup.reader:
            self.resources, self.plan = budget.for_reader(setup.reader, given, self.slot_bytes)
        else:
            self.resources, self.plan = budget.fitted(model, setup.options, given, self.slot_bytes)
        self.events: list[Event] = list(map(Notice, self.resources.notices))
        self.seconds = defaultdict[str, float](float)
        self.questions: dict[int, Callable[[bool], None]] = {}
        self._tickets = itertools.count()

        self.slots_file, known_file = platform.anonymous_file(), platform.anonymous_file()
        self.slots_file.truncate((self.plan.slots + 1) * self.slot_bytes)
        self.free_slots = list(range(self.plan.slots, CONTROL_SLOT, -1))
        platform.write_at(self.slots_file.fileno(), _stripes(model.frame), CONTROL_SLOT)
        known_file.truncate(len(setup.known))
        self.known = KnownContents(mmap.mmap(known_file.fileno(), 0))
        self.known.bits[:] = setup.known
        self.rows = setup.options.workers or budget.most_decoders(given.cores)
        self.scoreboard = scoreboard.create(board_file, self.rows)
        self.decoder_files = [self.slots_file, known_file, board_file]

    def ticket(self, on_answer: Callable[[bool], None]) -> int:
        self.questions[ticket := next(self._tickets)] = on_answer
        return ticket

    def notify(self, text: str) -> None:
        self.events.append(Notice(text))

    def close(self) -> None:
        self.scoreboard.close()
        for file in self.decoder_files:
            file.close()


def _stripes(frame: Frame) -> bytes:
    return (bytes(range(251)) * (frame.byte_count // 251 + 1))[: frame.byte_count]
