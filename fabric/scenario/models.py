"""The keys of a job's `model`, and the models that go by name."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli
from pydantic import model_validator

from fabric.inputs.bundled import bundled
from fabric.inputs.files import read_text
from fabric.scenario.errors import BadKey
from fabric.scenario.section import Section
from fabric.scenario.spelling import name_among
from fabric.scenario.values import FLAG, MAX_COUNT, Choice, Count, Entries, Flag, Size, Takes, number, one_of, whole

_TRANSFORMER_NEEDS = ("layers", "hidden", "sequence")
_MIXTURE_KEYS = (
    *("top_k", "shared_experts", "dense_layers", "expert_parallel"),
    *("expert_imbalance", "dispatch", "servers_per_token"),
)
_TRANSFORMER_KEYS = (
    *_TRANSFORMER_NEEDS,
    *("family", "vocabulary", "feed_forward", "heads", "kv_heads", "head_size", "latent", "flash_attention"),
    *("tensor_parallel", "sequence_parallel", "context_parallel", "pipeline_parallel", "virtual_stages", "rank_order"),
    *("experts", *_MIXTURE_KEYS),
)
_LISTS = ("parameters", "flops", "lookups")

_ByLayer = Annotated[list[Annotated[float, number(0, 1e18)]], Entries(1, 100_000)]
_Width = Annotated[float, number(0.01, 16)]
_OVERLAPS = ("data", "tensor", "pipeline", "expert")


def _recompute(value: Any) -> bool | str | None:
    named = name_among(value, ["selective", "full"])
    return FLAG.read(value) if named is None else named == "full" or named


def _overlap(value: Any) -> list[str] | None:
    names = [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value
    if not isinstance(names, list | tuple):
        return None
    kinds = [name_among(name, _OVERLAPS) for name in names]
    return None if None in kinds else [kind for kind in _OVERLAPS if kind in kinds]


_Recompute = Annotated[bool | str, Takes('true, false or "selective"', _recompute)]
_Overlap = Annotated[list[str], Takes('a list of any of "data", "tensor", "pipeline" and "expert"', _overlap)]


def bundled_models() -> dict[str, Path]:
    return bundled("scenarios/models", ".toml")


class Latent(Section):
    """Multi-head latent attention: the values that a token is compressed to."""

    query: Count
    """For its queries."""
    kv: Count
    """For its keys and values."""
    rotary: Count
    """That carry its position, in each head's query and key."""


class Model(Section):
    """A model's shape, and how it is trained. What is left out comes from the bundled model that `name` names."""

    _short_key = "name"

    name: Annotated[str, one_of(bundled_models(), "model")] | None = None
    """A bundled model, whose keys replace the defaults below."""

    family: Choice[Literal["gpt", "llama"]] | None = None
    """Of a transformer. `"gpt"` has two matrices in the feed-forward network, biases, learned positions and a tied
    output. `"llama"` has three, no biases and an output of its own. Default: `"gpt"`."""
    layers: Count | None = None
    """A transformer needs this, `hidden` and `sequence`."""
    hidden: Count | None = None
    """The values in a token's activation."""
    sequence: Count | None = None
    """The tokens in a sample."""
    vocabulary: Count | None = None
    """The tokens that the embedding knows. Default: no embedding."""
    feed_forward: Count | None = None
    """The width of a layer's network. Default: 4 x `hidden`."""
    heads: Count | None = None
    """Of attention. Default: `hidden` / `head_size`."""
    head_size: Count | None = None
    """The values in one. Default: `hidden` / `heads`, or 128."""
    kv_heads: Count | None = None
    """For grouped-query attention. Default: `heads`."""
    latent: Latent | None = None
    """In place of `kv_heads`."""
    experts: Count | None = None
    """The networks in each layer of a mixture."""
    top_k: Count | None = None
    """How many of them a token visits. Default: 1."""
    shared_experts: Count | None = None
    """Further networks of the same width, which every rank has and every token visits. Default: none."""
    dense_layers: Annotated[int, whole(0, MAX_COUNT)] | None = None
    """The first layers of a mixture that have one network, and no experts. Default: 0."""
    dense_feed_forward: Count | None = None
    """The width of that network. Default: `feed_forward`."""

    parameters: _ByLayer | None = None
    """In place of a transformer's keys: those of each layer. Such a model is data-parallel only."""
    flops: _ByLayer | None = None
    """Of each such layer, forward, for one sample. Default: 2 x `parameters`."""
    lookups: _ByLayer | None = None
    """The values that a sample takes there from embedding tables spread over all ranks, by an all-to-all each way.
    Default: 0."""

    micro_batch: Count | None = None
    """The samples in one. Default: 1."""
    micro_batches: Count | None = None
    """In an iteration, on each replica. So the global batch grows with `ranks`.
    Default: 4 for each stage; 1 with no pipeline."""
    tensor_parallel: Count | None = None
    """The ranks that share each layer. Default: from the model's size."""
    sequence_parallel: Flag | None = None
    """An allgather and a reduce-scatter in place of each tensor allreduce. Default: true for a mixture, or with tensor
    `overlap`."""
    context_parallel: Count | None = None
    """The ranks that share each sample's tokens. Default: 1."""
    pipeline_parallel: Count | None = None
    """The stages. The ranks that remain make replicas. Default: from the model's size."""
    virtual_stages: Count | None = None
    """The chunks of layers on each stage, which interleave. Default: 1."""
    rank_order: Choice[Literal["tp-cp-dp-pp", "tp-cp-pp-dp"]] | None = None
    """Tensor, context, data and pipeline, fastest first. Default: the first, which is Megatron-LM's."""
    expert_parallel: Count | None = None
    """The replicas that hold one set of experts between them. Default: as many as fit."""
    expert_imbalance: Annotated[float, number(0, 10)] | None = None
    """The standard deviation of the experts' loads, over their mean. Default: 0."""
    dispatch: Choice[Literal["direct", "per-server"]] | None = None
    """A token is sent once for each expert; or once to each server, where NVLink fans it out. Default: `"direct"`."""
    servers_per_token: Count | None = None
    """With `"per-server"`: the most servers that a token's experts are in. Default: any number."""
    overlap: _Overlap | None = None
    """The traffic that runs beside the compute. Default: `["data", "pipeline"]`."""
    zero: Annotated[int, whole(0, 3)] | None = None
    """1 shards the optimiser, 2 the gradients too, and 3 the weights too, as FSDP does. Default: 0."""
    bucket: Size | None = None
    """Gradients are reduced in buckets of whole layers, while the backward pass goes on. The first closes at 1 MiB.
    Default: `"25MiB"`."""
    recompute: _Recompute | None = None
    """The backward pass repeats each layer's forward one, communication included; or with `"selective"` only the
    attention between its matrices. Default: false."""
    flash_attention: Flag | None = None
    """Attention is one fused kernel. Default: true, but for a `"gpt"` on a V100 or an A100."""
    precision: Choice[Literal["bf16", "fp16", "fp8"]] | None = None
    """Of the layers' matrices. Default: `"bf16"`."""
    value_bytes: _Width | None = None
    """Of a weight or an activation. Default: 2."""
    gradient_bytes: _Width | None = None
    """Of a gradient. Default: 4 for a transformer of 2-byte values, unless in `"fp16"`; otherwise `value_bytes`."""
    teraflops: Annotated[float, number(1e-6, 1e9)] | None = None
    """What a rank sustains while it computes, in TFLOP/s, whatever the work. Default: from the processor that the
    topology names; otherwise 150."""
    efficiency: Annotated[float, number(1e-6, 1)] | None = None
    """In place of `teraflops`: the share of its processor's peak that large matrices reach. Default: the
    processor's; 0.55 for all the work of a list of layers."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        keys = self.in_force
        if self.teraflops is not None and self.efficiency is not None:
            raise BadKey("efficiency", "sets the rate of compute, as teraflops does; give just one")
        if "parameters" in keys:
            _check_lists(keys)
        else:
            _check_transformer(keys)
            if self.servers_per_token and keys.get("dispatch") != "per-server":
                raise BadKey("servers_per_token", 'needs dispatch = "per-server"; add that, or remove it')
        return self

    @property
    def in_force(self) -> dict[str, Any]:
        """The keys given, over those of the named model. A layout of one's own drops the named one's finer splits."""
        named, given = dict(_read(self.name) if self.name else {}), self.model_dump(exclude_none=True)
        if "tensor_parallel" in given or "pipeline_parallel" in given:
            named = {key: value for key, value in named.items() if key not in ("context_parallel", "virtual_stages")}
        return named | given


@cache
def _read(name: str) -> dict[str, Any]:
    return tomli.loads(read_text(bundled_models()[name]))


def _check_lists(keys: dict[str, Any]) -> None:
    for key in _TRANSFORMER_KEYS:
        if key in keys:
            raise BadKey(
                key, "is for a transformer, and this model lists its layers' parameters; remove one of the two"
            )
    if keys.get("recompute") == "selective":
        raise BadKey(
            "recompute", '"selective" repeats only attention, which a list of layers lacks; give true or false'
        )
    layers = len(keys["parameters"])
    for key in _LISTS:
        if key in keys and len(keys[key]) != layers:
            raise BadKey(key, f"lists {len(keys[key])} layers, and parameters {layers}; give a number for each layer")


def _check_transformer(keys: dict[str, Any]) -> None:
    for key in _TRANSFORMER_NEEDS:
        if key not in keys:
            fix = "give a transformer's layers, hidden and sequence; or a list of parameters; or a bundled model's name"
            raise BadKey(key, f"is missing; {fix}")
    for key in _LISTS:
        if key in keys:
            raise BadKey(key, "goes with a list of parameters, and this model is a transformer; remove it")
    for key, needed in (
        dict.fromkeys(_MIXTURE_KEYS, "experts") | {"kv_heads": "heads", "dense_feed_forward": "dense_layers"}
    ).items():
        if key in keys and needed not in keys:
            raise BadKey(needed, f"is missing, and {key} needs it; add it")
    for key, total in (("kv_heads", "heads"), ("top_k", "experts"), ("expert_parallel", "experts")):
        if key in keys and keys[key] > keys[total]:
            raise BadKey(key, f"{keys[key]} is more than the {keys[total]} {total}; give at most that")
    if keys.get("dense_layers", 0) >= keys["layers"]:
        raise BadKey("dense_layers", f"leaves none of the {keys['layers']} layers with experts; give fewer")
    if "latent" in keys and "kv_heads" in keys:
        raise BadKey("latent", "makes the keys and values, and so does kv_heads; keep just one of the two")
