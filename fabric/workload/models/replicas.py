"""What the ranks that hold the same weights send each other: gradients, and under ZeRO the weights too."""

from collections.abc import Iterator
from typing import NamedTuple

from fabric.workload.models.layers import Layer
from fabric.workload.models.layout import Group
from fabric.workload.models.streams import Started, Streams
from fabric.workload.models.training import Training
from fabric.workload.trace import Kind

Place = tuple[int, int]  # a chunk, and a layer of it

_FIRST_BUCKET_BYTES = 2**20  # PyTorch's, which lets the first reduction start early


class _Bucket(NamedTuple):
    group: Group
    parameters: float


def held(layer: Layer, training: Training) -> dict[Group, float]:
    """A rank's parameters of the layer, by the group that has them in common."""
    tensor, expert = training.layout.tensor, training.layout.expert
    return {Group.DATA: layer.parameters / tensor, Group.EXPERT_DATA: layer.expert_parameters / (tensor * expert)}


class Replicas:
    """Their collectives run one at a time. With overlap that is beside the compute."""

    def __init__(self, streams: Streams, chunks: dict[int, list[Layer]], training: Training) -> None:
        self._streams, self._chunks, self._training = streams, chunks, training
        self._zero, self._overlaps = training.exchanged_zero, "data" in training.overlap
        self._buckets = {place: buckets for chunk in chunks for place, buckets in self._fill_buckets(chunk)}
        self._latest: Started = ()
        self._awaited: dict[Place, Started] = {}

    def begin_iteration(self) -> None:
        """With overlap, the weights that the last one updated come while the first forward passes go on."""
        for place in sorted(self._buckets) if self._overlaps and self._zero in (1, 2) else ():
            self._gather(place, "updated weights")

    def begin_pass(self, places: list[Place], is_backward: bool) -> None:
        if self._zero == 3 and self._overlaps:
            self._gather(places[0], "weights")
        for place in () if is_backward else places:
            self._awaited[place] = self._awaited.get(place, ()) + self._look_up(place)

    def before_layer(self, place: Place, following: Place | None) -> None:
        if self._zero == 3 and not self._overlaps:
            self._gather(place, "weights")
        self._streams.wait(self._awaited.pop(place, ()))
        if self._zero == 3 and self._overlaps and following:
            self._gather(following, "weights")

    def after_backward(self, place: Place, batch: int) -> None:
        self._look_up(place)
        if self._zero >= 2 or (self._overlaps and batch == self._training.micro_batches - 1):
            self._reduce(place)

    def finish_reducing(self) -> None:
        for place in self._buckets if self._zero < 2 and not self._overlaps else ():
            self._reduce(place)
        self._streams.wait(self._latest)

    def end_iteration(self) -> None:
        for place in self._buckets if self._zero in (1, 2) and not self._overlaps else ():
            self._gather(place, "updated weights")

    def count_updated(self) -> float:
        """The parameters that this rank's optimiser has."""
        sizes, buckets = self._training.layout.sizes, (each for own in self._buckets.values() for each in own)
        return sum(each.parameters / (sizes[each.group] if self._zero else 1) for each in buckets)

    def _fill_buckets(self, chunk: int) -> Iterator[tuple[Place, list[_Bucket]]]:
        """Each closes with the layer that fills it. Only the model's first chunk has several: the others' backward
        passes end early enough. With sharded weights, each layer is one.
        """
        training, unreduced = self._training, dict.fromkeys((Group.DATA, Group.EXPERT_DATA), 0.0)
        full_bytes = min(training.bucket_bytes, _FIRST_BUCKET_BYTES)
        for number, layer in reversed(list(enumerate(self._chunks[chunk]))):
            closed = []
            for group, parameters in held(layer, training).items():
                unreduced[group] += parameters
                is_full = self._overlaps and not chunk and unreduced[group] * training.gradient_bytes >= full_bytes
                if unreduced[group] and (is_full or self._zero == 3 or not number):
                    closed.append(_Bucket(group, unreduced[group]))
                    unreduced[group], full_bytes = 0, training.bucket_bytes
            if closed:
                yield (chunk, number), closed

    def _reduce(self, place: Place) -> None:
        kind = Kind.REDUCESCATTER if self._zero else Kind.ALLREDUCE
        for group, parameters in self._buckets.get(place, ()):
            self._start(kind, "gradients", group, parameters * self._training.gradient_bytes)

    def _gather(self, place: Place, subject: str) -> None:
        for group, parameters in self._buckets.get(place, ()):
            shard_bytes = parameters * self._training.value_bytes / self._training.layout.sizes[group]
            self._awaited[place] = self._start(Kind.ALLGATHER, subject, group, shard_bytes) or self._awaited.get(
                place, ()
            )

    def _look_up(self, place: Place) -> Started:
        values = self._chunks[place[0]][place[1]].lookups * self._training.micro_batch
        return self._start(Kind.ALLTOALL, "lookups", Group.DATA, values * self._training.value_bytes) if values else ()

    def _start(self, kind: Kind, subject: str, group: Group, input_bytes: float) -> Started:
        streams, title = self._streams, self._streams.name
        streams.name = f"{title}, {subject}" if title else subject
        started, streams.name = streams.start(kind, group, input_bytes, self._latest), title
        self._latest = started or self._latest
        if not self._overlaps:
            streams.wait(started)
        return started
