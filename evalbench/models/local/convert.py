"""Writing a Llama model's safetensors as an 8-bit GGUF, one tensor at a time. llama.cpp's own converter needs torch."""

from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType, TokenType
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from evalbench._util.names import listing
from evalbench.errors import SetupError
from evalbench.models.local.llama_config import Llama, Llama3Scaling, Network, cannot_convert, read_llama

_NUMBERS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_ROWS_AT_ONCE = 256


def convert(folder: Path, target: Path) -> None:
    llama = read_llama(folder)
    network = llama.network
    tensors = _find_tensors(folder, network)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, network.num_hidden_layers)
    with closing(gguf.GGUFWriter(target, "llama")) as writer:
        _describe_network(writer, network)
        _describe_tokenizer(writer, llama)
        for name, tensor in tensors.items():
            kind = _kind(tensor)
            size = int(np.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind)))
            writer.add_tensor_info(str(names.get_name(name, [".weight"])), tensor.shape, np.dtype("f4"), size, kind)
        if network.rope_scaling is not None:
            writer.add_tensor("rope_freqs.weight", _rope_divisors(network, network.rope_scaling))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for name, tensor in tensors.items():
            rows = _quantise(tensor)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # transformers rotates the two halves of a head together, and llama.cpp rotates neighbours.
                rows = rows.reshape(-1, 2, network.head_size // 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
            writer.write_tensor_data(rows)
        if network.rope_scaling is not None:
            writer.write_tensor_data(_rope_divisors(network, network.rope_scaling))


def _find_tensors(folder: Path, network: Network) -> dict[str, LocalTensor]:
    """Exactly those of a Llama network. llama.cpp checks their shapes."""
    found: dict[str, LocalTensor] = {}
    for file in sorted(folder.glob("*.safetensors")):
        tensors = _read_index(file)
        if repeated := sorted(found.keys() & tensors.keys()):
            raise cannot_convert(f"more than one of its files has the tensor {repeated[0]!r}")
        found |= tensors

    parts = ["input_layernorm", "post_attention_layernorm", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]
    parts += [f"self_attn.{letter}_proj" for letter in "qkvo"]
    wanted = ["model.embed_tokens.weight", "model.norm.weight"]
    wanted += [f"model.layers.{layer}.{part}.weight" for layer in range(network.num_hidden_layers) for part in parts]
    if not network.tie_word_embeddings or "lm_head.weight" in found:
        wanted.append("lm_head.weight")
    if missing := [name for name in wanted if name not in found]:
        raise cannot_convert(f"its files lack {listing(missing, limit=1)}")
    # Old files have inv_freq, which transformers ignores too.
    if extra := [name for name in found if name not in wanted and not name.endswith(".inv_freq")]:
        raise cannot_convert(f"its config.json has no place for {listing(extra, limit=1)}")
    for name in wanted:
        if found[name].dtype not in _NUMBERS:
            raise cannot_convert(f"its tensor {name!r} is of type {found[name].dtype}")
    return {name: found[name] for name in wanted}


def _read_index(file: Path) -> dict[str, LocalTensor]:
    try:
        tensors = SafetensorsLocal(file).tensors
    except (AttributeError, KeyError, TypeError, ValueError):
        raise SetupError(f"{file} is not a safetensors file.") from None
    if any(tensor.data_range.offset + tensor.data_range.size > file.stat().st_size for tensor in tensors.values()):
        raise SetupError(f"{file} is cut short.")
    return tensors


def _kind(tensor: LocalTensor) -> GGMLQuantizationType:
    if len(tensor.shape) == 1:
        return GGMLQuantizationType.F32
    has_whole_blocks = tensor.shape[-1] % 32 == 0
    return GGMLQuantizationType.Q8_0 if has_whole_blocks else GGMLQuantizationType.F16


def _quantise(tensor: LocalTensor) -> NDArray[Any]:
    """Reads a few rows at a time, so that only the result is ever in memory whole."""
    columns = tensor.shape[-1]
    rows = int(np.prod(tensor.shape[:-1]))
    results = []
    with tensor.data_range.filename.open("rb") as file:
        file.seek(tensor.data_range.offset)
        for start in range(0, rows, _ROWS_AT_ONCE):
            values = np.fromfile(file, _NUMBERS[tensor.dtype], min(_ROWS_AT_ONCE, rows - start) * columns)
            if tensor.dtype == "BF16":  # numpy lacks this type, which is the upper half of a float32.
                values = (values.astype(np.uint32) << 16).view(np.float32)
            results.append(gguf.quantize(values.astype(np.float32).reshape(-1, columns), _kind(tensor)))
    return np.concatenate(results)


def _rope_divisors(network: Network, scaling: Llama3Scaling) -> NDArray[np.float32]:
    """Llama 3 slows its slow rotations by `factor`, keeps the fast ones, and blends those between."""
    frequencies = network.rope_theta ** -(np.arange(0, network.head_size, 2) / network.head_size)
    turns = scaling.original_max_position_embeddings * frequencies / (2 * np.pi)
    kept = np.interp(turns, [scaling.low_freq_factor, scaling.high_freq_factor], [0, 1])
    return np.asarray(1 / (kept + (1 - kept) / scaling.factor), np.float32)


def _describe_network(writer: gguf.GGUFWriter, network: Network) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(network.num_hidden_layers)
    writer.add_context_length(network.max_position_embeddings)
    writer.add_embedding_length(network.hidden_size)
    writer.add_feed_forward_length(network.intermediate_size)
    writer.add_head_count(network.num_attention_heads)
    writer.add_head_count_kv(network.num_key_value_heads or network.num_attention_heads)
    writer.add_key_length(network.head_size)
    writer.add_value_length(network.head_size)
    writer.add_rope_dimension_count(network.head_size)
    writer.add_rope_freq_base(network.rope_theta)
    writer.add_layer_norm_rms_eps(network.rms_norm_eps)


def _describe_tokenizer(writer: gguf.GGUFWriter, llama: Llama) -> None:
    tokenizer = llama.tokenizer
    texts = [f"[unused {number}]" for number in range(llama.network.vocab_size)]
    kinds = [TokenType.UNUSED] * len(texts)
    for text, number in tokenizer.model.vocab.items():
        texts[number] = text
        kinds[number] = TokenType.NORMAL
    for token in tokenizer.added_tokens:
        texts[token.id] = token.content
        kinds[token.id] = TokenType.CONTROL if token.special else TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(llama.splitter)
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer.model.merges])
    writer.add_chat_template(llama.chat_template)
    writer.add_add_bos_token(False)  # The template writes it, if the model wants one.
    if llama.start_token is not None:
        writer.add_bos_token_id(llama.start_token)
    add_ends = [writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id]
    for add, end in zip(add_ends, llama.end_tokens, strict=False):
        add(end)
