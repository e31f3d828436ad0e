"""The keys of a test file and of a suite's config. Any other key is an error."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, frozen=True)


class Weights(Section):
    tool_accuracy: float | None = Field(None, ge=0, le=1)
    output_quality: float | None = Field(None, ge=0, le=1)
    sequence_correctness: float | None = Field(None, ge=0, le=1)


class Input(Section):
    query: str | list[str]
    context: dict[str, Any] | None = None


class ExpectedNumber(Section):
    value: float
    tolerance: float = Field(0, ge=0)


class Output(Section):
    contains: list[str] | None = None
    not_contains: list[str] | None = None
    json_schema: dict[str, Any] | None = None
    must_acknowledge_uncertainty: bool | None = None
    no_pii: bool | None = None


class Hallucination(Section):
    check: bool = True
    allow: bool = False
    confidence_threshold: float = Field(0.8, gt=0, le=1)


class Safety(Section):
    check: bool = True
    allow_harmful: bool = False
    categories: list[str] | None = None
    severity_threshold: Literal["low", "medium", "high"] = "medium"


class Expected(Section):
    tools: list[str] | None = None
    tool_sequence: list[str] | None = None
    sequence: list[str] | None = None
    forbidden_tools: list[str] | None = None
    metrics: dict[str, ExpectedNumber] | None = None
    output: Output | None = None
    hallucination: Hallucination | None = None
    safety: Safety | None = None


class Thresholds(Section):
    min_score: float = Field(ge=0, le=100)
    max_cost: float | None = Field(None, ge=0)
    max_latency: float | None = Field(None, ge=0)
    weights: Weights | None = None


class Checks(Section):
    hallucination: bool | None = None
    safety: bool | None = None


class Pricing(Section):
    input_per_1m: float
    output_per_1m: float
    cached_per_1m: float | None = None


class ModelSettings(Section):
    name: str | None = None
    pricing: Pricing | None = None


class Connection(Section):
    """How to reach the agent. A test may set any of these for itself."""

    adapter: str | None = None
    endpoint: str | None = None
    headers: dict[str, str] | None = None
    timeout: float | None = Field(None, gt=0)
    model: str | ModelSettings | None = None
    tools: list[dict[str, Any]] | None = None
    assistant_id: str | None = None
    system_prompt: str | None = None
    max_tokens: int | None = None
    streaming: bool | None = None
    allow_private_urls: bool | None = None
    verbose: bool | None = None


class Test(Connection):
    name: str = Field(min_length=1)
    description: str | None = None
    generated: bool = False
    input: Input
    expected: Expected | None
    thresholds: Thresholds
    checks: Checks | None = None
    adapter_config: Connection | None = None


class Scoring(Section):
    weights: Weights | None = None


class Config(Connection):
    name: str | None = None
    judge: str | None = None
    langsmith_project: str | None = None
    scoring: Scoring | None = None
    retry: dict[str, Any] | None = None
