"""A model as a list of layers: their parameters, and the matrices that each token passes through."""

from typing import Any, NamedTuple

_USUAL_HEAD_SIZE = 128


class Matrix(NamedTuple):
    inputs: float
    outputs: float


class Attention(NamedTuple):
    heads: float
    width: float  # of a token's queries and of its result, together
    kv_width: float  # of its keys and values


class Block(NamedTuple):
    """Attention, or a feed-forward network. The tensor group splits its first matrices by column, its last by row."""

    first: tuple[Matrix, ...]
    last: Matrix
    attention: Attention | None = None
    experts: int = 0  # copies of it, among which tokens are routed
    top_k: int = 1
    has_norm: bool = True  # and a residual; a shared expert has those of the routed ones

    @property
    def weights(self) -> float:
        return sum(matrix.inputs * matrix.outputs for matrix in (*self.first, self.last))


class Layer(NamedTuple):
    name: str
    parameters: float  # but for the routed experts'
    blocks: tuple[Block, ...] = ()
    expert_parameters: float = 0
    logits: Matrix | None = None  # of the output, or of a router
    flops: float = 0  # of a listed layer: forward, for one sample
    lookups: float = 0  # values that it takes from embedding tables


class Architecture(NamedTuple):
    layers: list[Layer]
    embedding: Layer | None = None
    output: Layer | None = None
    tied_parameters: float = 0  # of the embedding, which the output uses too

    @property
    def all_layers(self) -> list[Layer]:
        return list(filter(None, [self.embedding, *self.layers, self.output]))

    @property
    def parameters(self) -> float:
        return sum(layer.parameters + layer.expert_parameters for layer in self.all_layers)


def architecture_of(keys: dict[str, Any]) -> Architecture:
    if "parameters" in keys:
        return Architecture(_listed_layers(keys))
    hidden, vocabulary, is_llama = keys["hidden"], keys.get("vocabulary", 0), keys.get("family") == "llama"
    width, dense = keys.get("feed_forward", 4 * hidden), keys.get("dense_layers", 0)
    layers = [_layer(keys, keys.get("dense_feed_forward", width), 0)] * dense
    layers += [_layer(keys, width, keys.get("experts", 0))] * (keys["layers"] - dense)
    if not vocabulary:
        return Architecture(layers)
    table = vocabulary * hidden
    embedding = Layer("embedding", table if is_llama else table + keys["sequence"] * hidden)
    output = Layer("output", table + hidden if is_llama else 0, logits=Matrix(hidden, vocabulary))
    return Architecture(layers, embedding, output, 0 if is_llama else table)


def forward_flops(layer: Layer, sequence: int) -> float:
    """For one sample. Attention counts in full, as if it were not masked."""
    weights = sum(block.weights * block.top_k for block in layer.blocks)
    weights += layer.logits.inputs * layer.logits.outputs if layer.logits else 0
    scores = sum(sequence * block.attention.width for block in layer.blocks if block.attention)
    return layer.flops + 2 * sequence * (weights + scores)


def _listed_layers(keys: dict[str, Any]) -> list[Layer]:
    parameters = keys["parameters"]
    flops, lookups = keys.get("flops", [2 * each for each in parameters]), keys.get("lookups", [0] * len(parameters))
    return [
        Layer("layer", count, flops=work, lookups=values)
        for count, work, values in zip(parameters, flops, lookups, strict=True)
    ]


def _layer(keys: dict[str, Any], width: int, experts: int) -> Layer:
    hidden, is_llama, attention = keys["hidden"], keys.get("family") == "llama", _attention(keys)

    def network(width: int) -> Block:
        return Block((Matrix(hidden, width * (2 if is_llama else 1)),), Matrix(width, hidden))

    def parameters(block: Block) -> float:
        return block.weights + (0 if is_llama else sum(matrix.outputs for matrix in (*block.first, block.last)))

    norms = hidden * (2 if is_llama else 4)
    if not experts:
        return Layer("layer", norms + parameters(attention) + parameters(network(width)), (attention, network(width)))
    shared = [network(width * keys["shared_experts"])._replace(has_norm=False)] if "shared_experts" in keys else []
    routed = network(width)._replace(experts=experts, top_k=keys.get("top_k", 1))
    dense = norms + hidden * experts + sum(map(parameters, [attention, *shared]))
    return Layer("layer", dense, (attention, *shared, routed), experts * parameters(routed), Matrix(hidden, experts))


def _attention(keys: dict[str, Any]) -> Block:
    hidden = keys["hidden"]
    heads = keys.get("heads", hidden / keys.get("head_size", _USUAL_HEAD_SIZE))
    width = heads * keys["head_size"] if "head_size" in keys else hidden
    if "latent" not in keys:
        kv_width = 2 * width * keys.get("kv_heads", heads) / heads
        return Block((Matrix(hidden, width + kv_width),), Matrix(width, hidden), Attention(heads, 2 * width, kv_width))
    query, kv, rotary = (keys["latent"][key] for key in ("query", "kv", "rotary"))
    first = Matrix(hidden, query + kv + rotary), Matrix(query, width + heads * rotary), Matrix(kv, 2 * width)
    return Block(first, Matrix(width, hidden), Attention(heads, 2 * width + heads * rotary, 2 * width + heads * rotary))
