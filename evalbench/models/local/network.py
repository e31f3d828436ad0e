"""Running a Llama network on onnxruntime, without reading again the openings that prompts share."""

import math
import mmap
import os
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import psutil
from numpy.typing import NDArray

from evalbench.models.local.graph import read_tensor, write_graph
from evalbench.models.local.llama_config import LlamaConfig

Floats = NDArray[np.float32]

# Every prompt is read in steps of this many tokens, and only whole steps are kept. So the arithmetic is the same to
# the last bit whether or not its opening was kept, and a reply does not depend on the calls before it.
_STEP = 16
_MOST_KEPT_BYTES = 128 * 2**20
_ROOM_FOR_REPLY = 256
_MOST_THREADS = 8  # Each token reads all the weights, so more threads would only wait for the memory.


class Network:
    """Holds one text at a time: `begin` reads its prompt, and `extend` adds to it. Both give the next logits."""

    def __init__(self, folder: Path, config: LlamaConfig) -> None:
        self._config = config
        self._session = _open_session(folder, config)
        self._binding = self._session.io_binding()
        self._embeddings = read_tensor(folder, "model.embed_tokens.weight")
        self._kept: OrderedDict[bytes, Floats] = OrderedDict()
        self._length = 0

    @property
    def vocabulary_size(self) -> int:
        return len(self._embeddings)

    def begin(self, prompt: Sequence[int], check_cancelled: Callable[[], None]) -> Floats:
        self._length = 0
        tokens = np.array(prompt, np.int32)
        used: list[bytes] = []
        self._allocate(len(prompt) + _ROOM_FOR_REPLY)
        most_kept = _MOST_KEPT_BYTES // self._past[..., :_STEP, :].nbytes
        for end in range(_STEP, len(prompt), _STEP):
            check_cancelled()
            opening = tokens[:end].tobytes()
            step = self._past[..., end - _STEP : end, :]
            if opening in self._kept:
                step[:] = self._kept[opening]
                self._length = end
            else:
                self._read(prompt[self._length : end], wanted=[])
            if len(used) < most_kept:
                used.append(opening)
                self._keep(opening, step, most_kept)
        for opening in reversed(used):  # Later steps are less often shared, so they are dropped first.
            self._kept.move_to_end(opening)
        return self.extend(prompt[self._length :])

    def extend(self, tokens: Sequence[int]) -> Floats:
        if self._length + len(tokens) > self._past.shape[-2]:
            self._allocate(2 * self._length)
        self._read(tokens, wanted=[len(tokens) - 1])
        return np.array(self._binding.get_outputs()[0].numpy()[0, 0])

    def _keep(self, opening: bytes, step: Floats, most: int) -> None:
        if opening not in self._kept:
            self._kept[opening] = _zeros(step.shape)
            self._kept[opening][:] = step
        self._kept.move_to_end(opening)
        if len(self._kept) > most:
            self._kept.popitem(last=False)

    def _read(self, tokens: Sequence[int], wanted: list[int]) -> None:
        self._length += len(tokens)
        self._binding.bind_cpu_input("embeddings", self._embeddings[None, tokens].astype(np.float32))
        self._binding.bind_cpu_input("wanted", np.array(wanted, np.int32))
        self._binding.bind_cpu_input("length", np.array([self._length], np.int32))
        self._binding.bind_output("logits")
        self._session.run_with_iobinding(self._binding)

    def _allocate(self, tokens: int) -> None:
        """Room for the keys and values of this many tokens, which the graph updates in place."""
        config = self._config
        room = min(tokens, config.max_position_embeddings)
        past = _zeros((2 * config.num_hidden_layers, 1, config.num_key_value_heads, room, config.head_size))
        if self._length:
            past[..., : self._length, :] = self._past[..., : self._length, :]
        self._past: Floats = past
        self._binding.bind_output("logits")  # Outputs are listed in the order in which they were first bound.
        for slot, array in enumerate(past):
            value = onnxruntime.OrtValue.ortvalue_from_numpy(array)
            self._binding.bind_ortvalue_input(f"past{slot}", value)
            self._binding.bind_ortvalue_output(f"present{slot}", value)


def _zeros(shape: tuple[int, ...]) -> Floats:
    """Memory that goes back to the system when it is freed. malloc would keep it, for each thread that made a call."""
    return np.frombuffer(mmap.mmap(-1, 4 * math.prod(shape), access=mmap.ACCESS_COPY), np.float32).reshape(shape)


def _open_session(folder: Path, config: LlamaConfig) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = _usable_cores()
    # Threads that spin while they wait take the cores from whatever else is running.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with TemporaryDirectory(prefix="evalbench-", ignore_cleanup_errors=True) as target:
        return onnxruntime.InferenceSession(
            write_graph(folder, config, Path(target)), options, ["CPUExecutionProvider"]
        )


def _usable_cores() -> int:
    """onnxruntime would count all of the host's, even in a container that may use one."""
    counts = [_MOST_THREADS, psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    with suppress(AttributeError):
        counts.append(len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        counts.append(max(1, quota // period))
    return min(counts)
