"""The settings of a Llama model in transformers' format. Any that the converter cannot carry over is refused."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from evalbench._util.values import shorten
from evalbench.errors import SetupError

Settings = TypeVar("Settings", bound=BaseModel)

_LLAMA_3_PIECES = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
# llama.cpp knows the ways of splitting text only by name. Each is a list of steps and a value of `ignore_merges`.
_SPLITTERS = {
    "gpt-2": ([_BYTES], False),
    "smollm": ([{"type": "Digits", "individual_digits": True}, _BYTES], False),
    "llama-bpe": (
        [
            {"type": "Split", "pattern": {"Regex": _LLAMA_3_PIECES}, "behavior": "Isolated", "invert": False},
            _BYTES | {"use_regex": False},
        ],
        True,
    ),
}


class Llama3Scaling(BaseModel):
    rope_type: Literal["llama3"]
    factor: PositiveFloat
    low_freq_factor: PositiveFloat
    high_freq_factor: PositiveFloat
    original_max_position_embeddings: PositiveInt


class Network(BaseModel):
    architectures: tuple[Literal["LlamaForCausalLM"]]
    hidden_act: Literal["silu"] = "silu"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    quantization_config: None = None
    auto_map: None = None  # It names code of the model's own.
    partial_rotary_factor: Annotated[float, Field(ge=1, le=1)] = 1
    rope_interleaved: Literal[False] = False
    rope_scaling: Llama3Scaling | None = None
    rope_theta: PositiveFloat = 1e4
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    head_dim: PositiveInt | None = None
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    max_position_embeddings: PositiveInt
    rms_norm_eps: float
    tie_word_embeddings: bool = False

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads


class AddedToken(BaseModel):
    id: int
    content: str
    special: bool
    single_word: Literal[False] = False
    lstrip: Literal[False] = False
    rstrip: Literal[False] = False


class BytePairs(BaseModel):
    type: Literal["BPE"]
    byte_fallback: Literal[False] = False
    continuing_subword_prefix: Literal["", None] = None
    end_of_word_suffix: Literal["", None] = None
    ignore_merges: bool = False
    vocab: dict[str, int]
    merges: list[str] | list[tuple[str, str]]


class Tokenizer(BaseModel):
    model: BytePairs
    normalizer: None = None
    pre_tokenizer: dict[str, Any]
    added_tokens: list[AddedToken] = []

    @property
    def ids(self) -> dict[str, int]:
        return self.model.vocab | {token.content: token.id for token in self.added_tokens}


class Llama(NamedTuple):
    network: Network
    tokenizer: Tokenizer
    splitter: str
    chat_template: str
    start_token: int | None
    end_tokens: list[int]


def cannot_convert(reason: str) -> SetupError:
    return SetupError(
        f"This model cannot be converted from safetensors, because {reason}. "
        "Use a GGUF of it, as in 'local/<hub id>:Q4_K_M' or 'local/<file>.gguf'."
    )


def read_llama(folder: Path) -> Llama:
    config = _read(folder / "config.json")
    network = _validate(Network, config | _rope_settings(config), "config.json")
    tokenizer = _validate(Tokenizer, _read(folder / "tokenizer.json"), "tokenizer.json")
    chat = _read(folder / "tokenizer_config.json")
    template_file = folder / "chat_template.jinja"
    template = template_file.read_text("utf-8") if template_file.exists() else chat.get("chat_template")
    if not template or not isinstance(template, str):
        raise cannot_convert("it does not have exactly one chat template")
    ids = tokenizer.ids
    if max(ids.values(), default=0) >= network.vocab_size:
        raise cannot_convert("its tokenizer has more tokens than the vocab_size in its config.json")

    ends = [ids.get(_text_of(chat.get("eos_token")))]
    generation = folder / "generation_config.json"
    for settings in (config, _read(generation) if generation.exists() else {}):
        end = settings.get("eos_token_id")
        ends += end if isinstance(end, list) else [end]
    end_tokens = [token for token in dict.fromkeys(ends) if token is not None]
    if not 1 <= len(end_tokens) <= 3:
        raise cannot_convert(f"it has {len(end_tokens)} tokens that end a reply, and a GGUF names one to three")
    start_token = ids.get(_text_of(chat.get("bos_token")))
    return Llama(network, tokenizer, _splitter(tokenizer), template, start_token, end_tokens)


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except FileNotFoundError:
        raise cannot_convert(f"it has no {file.name}") from None
    except (TypeError, ValueError):
        raise cannot_convert(f"its {file.name} is not a JSON object") from None


def _validate(kind: type[Settings], values: dict[str, Any], file: str) -> Settings:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        setting = ".".join(part for part in problem["loc"] if isinstance(part, str))
        found = f"no {setting}" if problem["type"] == "missing" else f"{setting}={shorten(repr(problem['input']), 80)}"
        raise cannot_convert(f"its {file} has {found}") from None


def _rope_settings(config: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 saves them together, as `rope_parameters`."""
    rope = config.get("rope_scaling") or config.get("rope_parameters")
    if not isinstance(rope, dict):
        return {}
    moved = {name: rope[name] for name in ("rope_theta", "partial_rotary_factor") if name in rope}
    kind = rope.get("rope_type", rope.get("type"))
    return moved | {"rope_scaling": None if kind == "default" else rope | {"rope_type": kind}}


def _text_of(token: Any) -> str:
    return str((token.get("content") if isinstance(token, dict) else token) or "")


def _splitter(tokenizer: Tokenizer) -> str:
    given = tokenizer.pre_tokenizer.get("pretokenizers", [tokenizer.pre_tokenizer])
    steps = [{name: value for name, value in step.items() if name != "trim_offsets"} for step in given]
    for name, known in _SPLITTERS.items():
        if (steps, tokenizer.model.ignore_merges) == known:
            return name
    raise cannot_convert("its tokenizer splits text unlike those of GPT-2, SmolLM and Llama 3")
