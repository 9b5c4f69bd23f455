"""A pass through one block, with its tensor, context and expert traffic. It follows Megatron-LM's."""

from functools import cache

from fabric.workload.models.compute import Compute, Times
from fabric.workload.models.experts import Exchange, exchanges
from fabric.workload.models.layers import Block
from fabric.workload.models.layout import Group
from fabric.workload.models.streams import Started, Streams
from fabric.workload.models.training import Training
from fabric.workload.trace import Kind


class Blocks:
    def __init__(self, streams: Streams, compute: Compute, training: Training, expert_place: int) -> None:
        self._streams, self._training, self._tensor = streams, training, training.layout.tensor
        self._times = cache(compute.block)
        self._exchanges = cache(lambda block: exchanges(block, training, expert_place))
        self._reduction = Kind.REDUCESCATTER if training.sequence_parallel else Kind.ALLREDUCE
        self._hides_tensor = "tensor" in training.overlap
        self.exchanging: Started = ()  # the latest all-to-alls that nothing has waited for

    def forward(self, block: Block) -> None:
        times, streams = self._times(block, False), self._streams
        if block.experts:
            self._route(block, times)
            return
        self._gather_for(times.first, self._training.input_share)
        self._attend(block, times.attention, is_backward=False)
        hidden_s = times.last * (1 - 1 / self._tensor) * self._hides_tensor
        streams.compute(times.rest + times.last - hidden_s)
        self._reduce_beside(hidden_s)

    def backward(self, block: Block) -> None:
        times, streams, training = self._times(block, True), self._streams, self._training
        if block.experts:
            self._route(block, times)
            return
        self._gather_for(times.last, training.input_share)
        if training.recompute == "selective":
            self._attend(block, self._times(block, False).attention, is_backward=False)
        self._attend(block, times.attention, is_backward=True)
        streams.compute(times.rest)
        saved_input = self._gather(training.input_share)  # only its own part was kept
        streams.compute(times.first)
        streams.wait(saved_input)
        self._reduce_beside(times.first_weights)

    def _gather(self, share: float) -> Started:
        shard_bytes = self._training.activation_bytes * share / self._tensor
        return self._streams.start(Kind.ALLGATHER, Group.TENSOR, shard_bytes * self._training.sequence_parallel)

    def _gather_for(self, product_s: float, share: float) -> None:
        """With overlap, the product takes each rank's part as it comes."""
        hidden_s = product_s * (1 - 1 / self._tensor) * self._hides_tensor
        self._beside(self._gather(share), hidden_s)
        self._streams.compute(product_s - hidden_s)

    def _reduce_beside(self, seconds: float) -> None:
        self._beside(self._streams.start(self._reduction, Group.TENSOR, self._training.activation_bytes), seconds)

    def _attend(self, block: Block, seconds: float, is_backward: bool) -> None:
        """Keys and values go round the context group's ring meanwhile; backward, so do their gradients."""
        streams, training, context = self._streams, self._training, self._training.layout.context
        width = block.attention.kv_width if block.attention else 0
        own_bytes = training.tokens * width * training.value_bytes / self._tensor
        ring = streams.start(Kind.ALLGATHER, Group.CONTEXT, own_bytes)
        ring += streams.start(Kind.REDUCESCATTER, Group.CONTEXT, own_bytes * context * is_backward, ring)
        self._beside(ring, seconds * (1 - 1 / context))
        streams.compute(seconds / context)

    def _route(self, block: Block, times: Times) -> None:
        """Each rank of a tensor group sends its own part of the tokens, and the group then shares what it got."""
        streams, training, (dispatch, combine) = self._streams, self._training, self._exchanges(block)
        routed_bytes = training.activation_bytes * block.top_k
        self._exchange(dispatch)
        streams.wait(streams.start(Kind.ALLGATHER, Group.TENSOR, routed_bytes / self._tensor))
        streams.compute(sum(times))
        streams.wait(streams.start(Kind.REDUCESCATTER, Group.TENSOR, routed_bytes))
        self._exchange(combine)
        if not training.sequence_parallel:
            streams.wait(streams.start(Kind.ALLGATHER, Group.TENSOR, training.activation_bytes / self._tensor))

    def _exchange(self, together: list[Exchange]) -> None:
        started = [
            self._streams.start(Kind.ALLTOALL, each.group, each.size_bytes, self.exchanging, each.splits)
            for each in together
        ]
        if "expert" in self._training.overlap:
            self.exchanging = sum(started, ())
        else:
            self._streams.wait(sum(started, ()))

    def _beside(self, started: Started, seconds: float) -> None:
        self._streams.compute(seconds)
        self._streams.wait(started)
