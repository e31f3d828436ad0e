"""Recognising the models that onnxruntime runs here: small ones with the plain Llama architecture."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from jinja2 import TemplateError
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from evalbench.models.local.chat_template import compile_template

# Larger models are left to mistralrs, which can use a Mac's GPU.
_MOST_BYTES = 4 * 2**30

_WholeBlocks = Annotated[int, Field(multiple_of=32)]


class LlamaConfig(BaseModel):
    """A model's settings, by the names that transformers gives them. Any that the graph lacks fails validation."""

    architectures: tuple[Literal["LlamaForCausalLM"]]
    hidden_act: Literal["silu"] = "silu"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    quantization_config: None = None
    rope_scaling: None = None
    rope_type: Literal["default"] = Field("default", validation_alias=AliasPath("rope_parameters", "rope_type"))
    rope_theta: float = Field(
        1e4, validation_alias=AliasChoices("rope_theta", AliasPath("rope_parameters", "rope_theta"))
    )
    hidden_size: _WholeBlocks
    intermediate_size: _WholeBlocks
    head_dim: int | None = None
    num_hidden_layers: int
    num_attention_heads: Annotated[int, Field(gt=0)]
    num_key_value_heads: int
    max_position_embeddings: int
    rms_norm_eps: float
    tie_word_embeddings: bool = False
    end_tokens: Annotated[list[int], Field(min_length=1)]
    special_tokens: dict[str, str]
    chat_template: str

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads


def read_llama_config(folder: Path) -> LlamaConfig | None:
    """`None` for any other model."""
    try:
        config = LlamaConfig.model_validate(_settings(folder))
        compile_template(config.chat_template)
    except (OSError, ValueError, TemplateError):
        return None
    is_small = sum(file.stat().st_size for file in folder.glob("*.safetensors")) <= _MOST_BYTES
    return config if is_small and config.head_size % 32 == 0 and (folder / "tokenizer.json").exists() else None


def _settings(folder: Path) -> dict[str, Any]:
    def read(name: str) -> dict[str, Any]:
        return dict(json.loads((folder / name).read_bytes())) if (folder / name).exists() else {}

    network, generation, tokenizer = map(read, ["config.json", "generation_config.json", "tokenizer_config.json"])
    template = folder / "chat_template.jinja"
    ends = [source.get("eos_token_id") for source in (network, generation)]
    special = {
        name: token for name, token in tokenizer.items() if name.endswith("_token") and isinstance(token, str | dict)
    }
    return {
        **network,
        "end_tokens": [token for end in ends if end is not None for token in (end if isinstance(end, list) else [end])],
        "special_tokens": {
            name: token if isinstance(token, str) else token.get("content") for name, token in special.items()
        },
        "chat_template": template.read_text("utf-8") if template.exists() else tokenizer.get("chat_template"),
    }
