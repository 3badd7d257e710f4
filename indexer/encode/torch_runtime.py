"""The image tower on torch: CUDA, MPS, and the CPU for a model that did not convert."""

import contextlib
import queue
import re
from pathlib import Path

import numpy as np
import torch

from indexer.encode.conversion import Model
from indexer.encode.devices import is_cpu, no_kernels
from indexer.encode.precision import FULL, Run
from indexer.encode.torch_towers import PixelTower, load_pixel_tower
from indexer.encode.weights import Array
from indexer.report.errors import DeviceError
from indexer.workers.platform import is_out_of_memory

_TYPES = {FULL: torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class TorchRuntime:
    compares_speed = False  # On a GPU half precision always wins, though a few photos would not show it.

    def __init__(self, model: Model, device: str, threads: int) -> None:
        self._model = model
        self._device = torch.device("cpu" if is_cpu(device) else device)
        self.streams = 1  # MPS is not safe to share between threads, and the CPU has threads of its own.
        self.machine = f"torch {torch.__version__} on {self._device.type}"
        self.ladders = [] if self._device.type == "cpu" else [["fp16", "bf16"]]
        torch.set_num_threads(threads if self._device.type == "cpu" else 1)
        if self._device.type == "cuda":
            capability = torch.cuda.get_device_capability(self._device)
            if not has_kernels(torch.cuda.get_arch_list(), capability):
                raise DeviceError(no_kernels(device, capability))
            torch.cuda.set_device(self._device)
            torch.backends.cudnn.allow_tf32 = False  # fp32 is the reference, and must be fp32.
            self.streams = 2  # One uploads while the other computes.
            self.machine += f" {torch.cuda.get_device_name(self._device)}"
            self._idle_streams: queue.SimpleQueue[torch.cuda.Stream] = queue.SimpleQueue()
            for _ in range(self.streams):
                self._idle_streams.put(torch.cuda.Stream(self._device))  # type: ignore[no-untyped-call]

    def load(self, variant: str, calibration: Array | None = None, exported: Path | None = None) -> Run:
        on_cuda = self._device.type == "cuda"
        # Made on the GPU, the random weights that we replace cost neither time nor host memory.
        with self._device if on_cuda else contextlib.nullcontext():
            tower = load_pixel_tower(self._model.folder, self._model.manifest()["image"])
        tower.to(self._device, _TYPES[variant])
        if on_cuda:
            torch.cuda.synchronize(self._device)
            torch.cuda.empty_cache()
        return lambda pixels: self._encode(tower, pixels)

    def load_exact(self) -> Run:
        return self.load(FULL)

    def export(self, variant: str, run: Run) -> memoryview | None:
        return None

    def buffer(self, shape: tuple[int, ...]) -> Array:
        """Pinned, so that CUDA uploads it without a copy of its own, while the other stream computes."""
        return torch.empty(shape, dtype=torch.uint8, pin_memory=self._device.type == "cuda").numpy()

    def _encode(self, tower: PixelTower, pixels: Array) -> Array:
        try:
            with torch.inference_mode():
                if self._device.type == "cuda":
                    return self._encode_on_cuda(tower, pixels)
                vectors: Array = tower(self._upload(pixels))[: len(pixels)].cpu().numpy()
                return vectors
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            cause = str(error)
        # Only here is the failed call's traceback gone, and with it the tensors that it held.
        if self._device.type != "cpu":
            getattr(torch, self._device.type).empty_cache()
        raise MemoryError(cause)

    def _encode_on_cuda(self, tower: PixelTower, pixels: Array) -> Array:
        stream = self._idle_streams.get()
        try:
            with torch.cuda.device(self._device), torch.cuda.stream(stream):
                vectors = tower(self._upload(pixels)).to("cpu", non_blocking=True)
                # A blocking event sleeps. The default wait spins, on a core that a decoder needs.
                stream.record_event(torch.cuda.Event(blocking=True)).synchronize()  # type: ignore[no-untyped-call]
                return np.array(vectors[: len(pixels)].numpy())
        finally:
            self._idle_streams.put(stream)

    def _upload(self, pixels: Array) -> torch.Tensor:
        on_host = torch.from_numpy(np.require(pixels, requirements=("C", "W")))
        if self._device.type == "cpu":
            return on_host
        padded = torch.zeros(
            (_padded(len(pixels)), *pixels.shape[1:]), dtype=torch.uint8, device=self._device
        )
        padded[: len(pixels)].copy_(on_host, non_blocking=self._device.type == "cuda")
        return padded


def has_kernels(built_for: list[str], capability: tuple[int, int]) -> bool:
    """A binary (sm_86) runs on later cards of its major version, and PTX (compute_86) on all later ones."""
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(built_for)):
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return True
    return False


def _padded(count: int) -> int:
    """A GPU's libraries plan anew for each batch size, and keep every plan, so they are shown only a few."""
    step = 1 << max(0, count.bit_length() - 2)
    return -(-count // step) * step
