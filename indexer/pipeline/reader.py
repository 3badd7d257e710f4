"""What a decoder does with a file that is not to be encoded: the half of a kind of job that runs there."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from indexer.facts.record import Reading

if TYPE_CHECKING:  # Every search imports this module.
    from indexer.decode import Picture


class Reader(ABC):
    """It is pickled for decoders, so it keeps no state."""

    what: str  # A plural, as in "The words in 3 pictures are not read yet".
    option: str | None = None  # The remembered option that turns it on for a root. With none, it is on.
    decoder_bytes = 0  # What `load` takes. With any, its decoders get the encoders' part of the budget.
    reads_sidecars = False

    @property
    def loads_a_model(self) -> bool:
        return self.decoder_bytes > 0

    def load(self) -> None:  # noqa: B027
        """Before any file is opened, so that none is blamed for a broken installation."""

    def cost(self, picture: "Picture") -> int:
        """The memory that `read` takes, or 0 if it needs only the header."""
        return 0

    @abstractmethod
    def read(self, picture: "Picture", reading: Reading | None, renew: Callable[[], None]) -> object:
        """Returns the job's result. `renew` starts the file's deadline again."""
