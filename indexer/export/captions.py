"""How well each caption fits its picture: the cosine between the text's vector and the stored one."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from indexer.encode.devices import is_cpu, resolve_devices
from indexer.encode.transformer import unit_length
from indexer.models import Model
from indexer.report.errors import DeviceError
from indexer.report.results import Progress
from indexer.search import blas
from indexer.search.encoders import Encoders
from indexer.store.models import StoredModel
from indexer.store.vector_search import Floats
from indexer.workers.platform import usable_cores
from indexer.workers.supervised import ChildFailedError, Service

_A_CORE, _A_GPU = 64, 1000  # Texts between two reports of progress.
_STALL_SECONDS = 120  # Without any CPU time.
_REPORT_SECONDS = 0.2


class TorchTexts:
    """Each device gets an equal share of the texts."""

    def __init__(self, model: Model, devices: Sequence[str]) -> None:
        model.verify("text")
        self._children = {
            device: Service(
                "indexer.encode.torch_texts",
                setup=(model.folder, device),
                environment={"HF_HUB_OFFLINE": "1"},
                works_silently=True,
            )
            for device in devices
        }

    def __call__(self, texts: Sequence[str]) -> Floats:
        size = -(-len(texts) // len(self._children))
        shares = [texts[start : start + size] for start in range(0, len(texts), size)]
        for child in self._children.values():  # A child dies with the thread that started it.
            child.child.start()
        with ThreadPoolExecutor(len(shares)) as threads:
            return unit_length(np.concatenate(list(threads.map(self._encode, self._children, shares))))

    def _encode(self, device: str, texts: Sequence[str]) -> Floats:
        try:
            vectors: Floats = self._children[device].ask(texts, seconds=_STALL_SECONDS)
        except ChildFailedError as error:
            raise DeviceError(
                f"The process that encodes captions on {device} {error}. Use --device cpu."
            ) from None
        return vectors


class Scorer:
    def __init__(
        self, model: StoredModel, device: str, total: int, progress: Callable[[Progress], None]
    ) -> None:
        self._progress, self._total, self._done, self._reported = progress, total, 0, 0.0
        devices, encoders = resolve_devices(device, self._report), Encoders(model)
        self._encode: Callable[[Sequence[str]], Floats] = encoders.texts
        self._at_once = _A_CORE * usable_cores()
        # A traced tower is kept only in OpenVINO's form, and a model without one is refused by `Encoders`.
        if not is_cpu(devices[0]) and encoders.model.manifest()["text"]["kind"] in ("plain", "torch"):
            self._encode, self._at_once = TorchTexts(encoders.model, devices), _A_GPU * len(devices)
        else:
            devices = ["cpu"]
        self._report(f"Scoring captions with {model.name} on {', '.join(devices)}.")
        self.uncaptioned = 0

    def scores(self, captions: Sequence[str | None], vectors: Floats) -> list[float | None]:
        found: list[float | None] = [None] * len(captions)
        for start in range(0, len(captions), self._at_once):
            some = captions[start : start + self._at_once]
            if texts := {start + place: text for place, text in enumerate(some) if text}:
                with blas.one_thread():
                    cosines = np.einsum("ij,ij->i", self._encode(list(texts.values())), vectors[list(texts)])
                for place, cosine in zip(texts, cosines.tolist(), strict=True):
                    found[place] = cosine
            self._done += len(some)
            self.uncaptioned += len(some) - len(texts)
            if time.monotonic() - self._reported > _REPORT_SECONDS or self._done == self._total:
                self._report()
        return found

    def _report(self, notice: str | None = None) -> None:
        self._reported = time.monotonic()
        self._progress(
            Progress(done=self._done, total=self._total, quarantined=0, scanning=False, notice=notice)
        )
