"""A Llama network as an ONNX graph, made from its safetensors files with the weights rounded to 8 bits."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx  # Also teaches numpy the bfloat16 type.
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from evalbench.models.local.llama_config import LlamaConfig

_BLOCK = 32  # Weights that share a scale, as in llama.cpp's Q8_0.
_ROWS_AT_ONCE = 512


def read_tensor(folder: Path, name: str) -> NDArray[Any]:
    """Opens the files anew for each tensor, since all that was read from an open file stays in memory."""
    for path in sorted(folder.glob("*.safetensors")):
        with safe_open(path, "numpy") as file:
            if name in file.keys():  # noqa: SIM118
                return np.asarray(file.get_tensor(name))
    raise ValueError(f"its files have no tensor {name!r}")


def write_graph(folder: Path, config: LlamaConfig, target: Path) -> Path:
    """The graph reads the `embeddings` of new tokens, and gives `logits` for those at the places in `wanted`.

    `length` counts the new tokens and those before them. Each layer's keys and values go from `past` to `present`.
    """
    with (target / "weights").open("wb") as weights:
        graph = _Builder(folder, config, weights).build()
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=versions), path := target / "model.onnx")
    return path


class _Builder:
    def __init__(self, folder: Path, config: LlamaConfig, weights: BinaryIO) -> None:
        self._folder = folder
        self._config = config
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def build(self) -> onnx.GraphProto:
        config = self._config
        state = "embeddings"
        frequencies = config.rope_theta ** -(np.arange(0, config.head_size, 2) / config.head_size)
        angles = np.outer(np.arange(config.max_position_embeddings), frequencies)
        rotations = [self._constant(turn(angles).astype(np.float32)) for turn in (np.cos, np.sin)]
        last = self._node("Sub", "length", self._constant(np.ones(1, np.int32)))
        for layer in range(config.num_hidden_layers):
            state = self._node("Add", state, self._attention(state, layer, last, rotations))
            state = self._node("Add", state, self._feed_forward(state, layer))
        state = self._norm(self._node("Gather", state, "wanted", axis=1), "model.norm")
        logits = self._linear(state, "model.embed_tokens" if config.tie_word_embeddings else "lm_head")
        self._nodes.append(helper.make_node("Identity", [logits], ["logits"]))

        slots = range(2 * config.num_hidden_layers)
        inputs = {"embeddings": TensorProto.FLOAT, "wanted": TensorProto.INT32, "length": TensorProto.INT32}
        inputs |= {f"past{slot}": TensorProto.FLOAT for slot in slots}
        outputs = ["logits", *(f"present{slot}" for slot in slots)]
        return helper.make_graph(
            self._nodes,
            "llama",
            [helper.make_tensor_value_info(name, kind, None) for name, kind in inputs.items()],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )

    def _attention(self, state: str, layer: int, last: str, rotations: list[str]) -> str:
        name = f"model.layers.{layer}"
        slots = (2 * layer, 2 * layer + 1)
        state = self._norm(state, f"{name}.input_layernorm")
        packed = self._linear(state, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
        attention = helper.make_node(
            "GroupQueryAttention",
            [packed, "", "", *(f"past{slot}" for slot in slots), last, "length", *rotations],
            [name, *(f"present{slot}" for slot in slots)],
            domain="com.microsoft",
            num_heads=self._config.num_attention_heads,
            kv_num_heads=self._config.num_key_value_heads,
            do_rotary=1,
        )
        self._nodes.append(attention)
        return self._linear(name, f"{name}.self_attn.o_proj")

    def _feed_forward(self, state: str, layer: int) -> str:
        name = f"model.layers.{layer}"
        state = self._norm(state, f"{name}.post_attention_layernorm")
        gate = self._node("QuickGelu", self._linear(state, f"{name}.mlp.gate_proj"), domain="com.microsoft", alpha=1.0)
        return self._linear(
            self._node("Mul", gate, self._linear(state, f"{name}.mlp.up_proj")), f"{name}.mlp.down_proj"
        )

    def _norm(self, state: str, name: str) -> str:
        scale = self._constant(read_tensor(self._folder, f"{name}.weight").astype(np.float32))
        return self._node("SimplifiedLayerNormalization", state, scale, epsilon=self._config.rms_norm_eps)

    def _linear(self, state: str, *names: str) -> str:
        """One product with the named matrices side by side."""
        matrix = np.concatenate([read_tensor(self._folder, f"{name}.weight") for name in names])
        (rows, columns) = matrix.shape
        (levels, scales) = _quantise(matrix)
        weights = self._constant_in_file(levels), self._constant(scales)
        # Level 4 rounds the inputs to 8 bits as well, which lets the product use integer instructions.
        options = {"N": rows, "K": columns, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
        return self._node("MatMulNBits", state, *weights, domain="com.microsoft", **options)

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _constant(self, array: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(array, name := f"constant{len(self._constants)}"))
        return name

    def _constant_in_file(self, levels: NDArray[np.uint8]) -> str:
        """onnxruntime rearranges these one by one and then lets go of the file, so they are never in memory twice."""
        name = f"constant{len(self._constants)}"
        tensor = TensorProto(name=name, dims=levels.shape, data_type=TensorProto.UINT8, data_location="EXTERNAL")
        for key, value in {"location": "weights", "offset": self._weights.tell(), "length": levels.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._weights.write(levels.data)
        self._constants.append(tensor)
        return name


def _quantise(matrix: NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """A byte for each weight, where 128 stands for zero, and a scale for each block."""
    blocks = matrix.reshape(len(matrix), -1, _BLOCK)
    levels = np.empty(blocks.shape, np.uint8)
    scales = np.empty(blocks.shape[:2], np.float32)
    for start in range(0, len(blocks), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        part = blocks[rows].astype(np.float32)
        scales[rows] = np.maximum(np.abs(part).max(axis=2) / 127, 1e-30)
        levels[rows] = np.rint(part / scales[rows, :, None]) + 128
    return levels, scales
