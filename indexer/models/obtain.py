"""Getting a model ready: at once if it is converted, else through the process in `prepare`."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence

from indexer.encode.conversion import TOWERS, DamagedModelError, Tower
from indexer.encode.failures import LIMITS_REMEDY
from indexer.models import Model, catalog
from indexer.models.catalog import Pin
from indexer.report.errors import IndexerError, ModelError, ResourceError
from indexer.report.messages import Command, Message
from indexer.report.units import format_size
from indexer.workers.supervised import ChildFailedError, Service
from indexer.workers.worker import cannot_start

_ATTEMPTS = 2
_STALL_SECONDS = 120  # Without a word or any CPU time. A silent hub times out sooner.


def _ignore(*_: object) -> None:
    pass


def obtain_model(
    name: str,
    *,
    pin: Pin | None = None,
    may_fall_back: bool = False,
    budget: int | None = None,
    notify: Callable[[str], None] = _ignore,
    meanwhile: Callable[[], None] = _ignore,
    verify: Sequence[Tower] = ("image",),
) -> Model:
    """Converts the model if need be, also when a file of the towers in `verify` is damaged.

    Blocks, and calls `meanwhile` ten times a second. If that raises, the process is ended.
    """
    if model := catalog.find_pinned(name, pin):
        with contextlib.suppress(DamagedModelError):
            model.verify(*verify, meanwhile=meanwhile)
            return model
    service = Service("indexer.models.prepare", works_silently=True)
    for _ in range(_ATTEMPTS):
        try:
            outcome: Model | IndexerError = service.ask(
                (name, pin, may_fall_back),
                seconds=_STALL_SECONDS,
                memory=budget,
                notify=notify,
                meanwhile=meanwhile,
            )
        except ChildFailedError as error:
            failure = error.failure
        else:
            service.child.stop()
            if isinstance(outcome, IndexerError):
                raise outcome
            return outcome
        if budget and failure.kind == "memory-limit":
            raise ResourceError(
                f"A memory budget of {format_size(budget)} is too small to convert {name}. "
                "Run the build once with a larger --memory; later builds need less."
            )
    if failure.kind == "start":
        raise cannot_start("the process that prepares the model", f"it {failure}")
    raise ModelError(
        f"The process that prepares {name} {failure}. {LIMITS_REMEDY}, then run the command again."
    )


def ready_model(
    name: str,
    pin: Pin,
    notify: Callable[[str], None],
    *,
    budget: int | None = None,
    meanwhile: Callable[[], None] = _ignore,
    verify: Sequence[Tower] = TOWERS,
) -> Model:
    """The very model that an index's vectors belong to."""
    is_foreign = not catalog.was_made_here(name, pin.fingerprint)
    folder = catalog.conversion_folder(pin.fingerprint)
    copy = (
        f"If the index was built on another machine, copy the folder models/{folder.name} from that one's "
        f"cache (~/.cache/indexer on Linux, or $INDEXER_CACHE) to {folder}"
    )
    try:
        model = obtain_model(name, pin=pin, budget=budget, notify=notify, meanwhile=meanwhile, verify=verify)
    except ModelError as error:
        if is_foreign:
            raise ModelError(Message(error.message, f" {copy}")) from error
        raise
    if model.fingerprint != pin.fingerprint:
        raise ModelError(
            Message(
                f"The weights of {model.name} are not those that made this index's vectors. ",
                f"{copy}. Otherwise put" if is_foreign else "Put",
                " the old ones back, or encode the photos again with: ",
                Command("build", "--model", model.name),
            )
        )
    return dataclasses.replace(model, revisions=pin.revisions or model.revisions)
