"""One iteration on a rank of one pipeline stage. Groups go by their kind, and peers by their stage."""

from fabric.workload.models.blocks import Blocks
from fabric.workload.models.compute import Compute
from fabric.workload.models.layers import Layer
from fabric.workload.models.layout import Group
from fabric.workload.models.pipeline import Pass, passes_of
from fabric.workload.models.replicas import Replicas
from fabric.workload.models.streams import Started, Streams
from fabric.workload.models.training import Training
from fabric.workload.trace import Kind, Operation


class Stage:
    def __init__(
        self, stage: int, chunks: list[list[Layer]], training: Training, compute: Compute, expert_place: int = 0
    ) -> None:
        self._stage, self._chunks, self._training, self._compute = stage, chunks, training, compute
        self._streams = Streams({str(group): size for group, size in training.layout.sizes.items()})
        own = {chunk: chunks[chunk] for chunk in range(stage, len(chunks), training.layout.pipeline)}
        self._blocks = Blocks(self._streams, compute, training, expert_place)
        self._replicas = Replicas(self._streams, own, training)
        self._overlaps = "pipeline" in training.overlap

    def operations(self, tied_parameters: float = 0) -> list[Operation]:
        streams, training, passes = self._streams, self._training, passes_of(self._stage, self._training)
        self._replicas.begin_iteration()
        receiving = self._transfer(Kind.RECV, passes[0]) if self._overlaps else ()
        for current, following in zip(passes, [*passes[1:], None], strict=True):
            self._take(receiving if self._overlaps else self._transfer(Kind.RECV, current))
            receiving = self._transfer(Kind.RECV, following) if self._overlaps and following else ()
            earlier_exchanges = self._blocks.exchanging
            self._pass(current)
            streams.wait(earlier_exchanges)  # they had this pass to hide under
            sending = self._transfer(Kind.SEND, current)
            streams.wait(() if self._overlaps else sending)
        streams.name = ""
        streams.wait(self._blocks.exchanging)
        self._replicas.finish_reducing()
        if self._stage in (0, training.layout.pipeline - 1):
            streams.name, size_bytes = "tied embeddings", tied_parameters * training.gradient_bytes
            streams.wait(streams.start(Kind.ALLREDUCE, Group.EMBEDDING, size_bytes / training.layout.tensor))
        streams.name = "optimiser"
        streams.compute(self._compute.optimizer_s(self._replicas.count_updated()))
        self._replicas.end_iteration()
        return streams.finish()

    def _pass(self, current: Pass) -> None:
        layers, title = self._chunks[current.chunk], _title(current)
        places = [(current.chunk, number) for number in range(len(layers))][:: -1 if current.is_backward else 1]
        self._streams.name = title
        self._replicas.begin_pass(places, current.is_backward)
        for place, following in zip(places, [*places[1:], None], strict=True):
            layer = layers[place[1]]
            self._streams.name = f"{title}, {layer.name}"
            self._replicas.before_layer(place, following)
            is_repeated = self._training.recompute is True and (layer.blocks or layer.flops)  # the output is not
            if is_repeated or not current.is_backward:
                self._streams.compute(self._compute.outside_blocks_s(layer, is_backward=False))
                for block in layer.blocks:
                    self._blocks.forward(block)
            if current.is_backward:
                self._streams.compute(self._compute.outside_blocks_s(layer, is_backward=True))
                for block in reversed(layer.blocks):
                    self._blocks.backward(block)
                self._replicas.after_backward(place, current.batch)

    def _transfer(self, kind: Kind, current: Pass) -> Started:
        """Each rank of a tensor group sends its own part of the activations."""
        chunk = current.chunk + (1 if (kind is Kind.SEND) != current.is_backward else -1)
        if not 0 <= chunk < len(self._chunks):
            return ()
        layout, self._streams.name = self._training.layout, _title(current)
        size_bytes = self._training.activation_bytes / layout.tensor
        return self._streams.transfer(kind, chunk % layout.pipeline, int(current.is_backward), size_bytes)

    def _take(self, receiving: Started) -> None:
        streams, training = self._streams, self._training
        streams.wait(receiving)
        if receiving and not training.sequence_parallel:
            streams.wait(
                streams.start(Kind.ALLGATHER, Group.TENSOR, training.activation_bytes / training.layout.tensor)
            )


def _title(current: Pass) -> str:
    return f"{'backward' if current.is_backward else 'forward'} {current.batch}"
