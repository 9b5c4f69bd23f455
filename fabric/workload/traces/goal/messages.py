"""Pairs the messages that reach a rank with its receives, oldest first, as MPI does."""

from collections import deque
from dataclasses import dataclass
from itertools import count

from fabric.workload.trace import Kind
from fabric.workload.traces.goal.blocks import Block
from fabric.workload.traces.goal.statements import ANY

Pattern = tuple[int, int]  # a source and a tag
Receive = tuple[int, int]  # its index and its position


@dataclass(slots=True)
class Message:
    source: int
    tag: int
    send: int  # its position among the source's operations
    is_taken: bool = False


class Mailbox:
    """A message queues under every pattern that could ask for it, so a wildcard searches nothing."""

    def __init__(self, block: Block) -> None:
        receives = block.kinds == Kind.RECV
        any_source, any_tag = block.peers[receives] == ANY, block.tags[receives] == ANY
        self._wildcards = set(zip(any_source.tolist(), any_tag.tolist(), strict=True))  # the mixes that are in use
        self.has_wildcards = any(map(any, self._wildcards))
        self._tickets = count()
        self._posted: dict[Pattern, deque[tuple[int, Receive]]] = {}  # with their tickets
        self._arrived: dict[Pattern, deque[Message]] = {}

    def post(self, receive: Receive, wanted: Pattern) -> Message | None:
        """The message that the receive takes at once, if any."""
        while queue := self._arrived.get(wanted):
            message = queue.popleft()
            if not queue:
                del self._arrived[wanted]
            if not message.is_taken:
                message.is_taken = True
                return message
        self._posted.setdefault(wanted, deque()).append((next(self._tickets), receive))
        return None

    def deliver(self, message: Message) -> Receive | None:
        """The receive that takes the message at once, if any."""
        patterns = [(message.source, message.tag)]
        if self.has_wildcards:
            patterns = [(ANY if s else message.source, ANY if t else message.tag) for s, t in self._wildcards]
        oldest = None
        for pattern in patterns:
            if pattern in self._posted and (oldest is None or self._posted[pattern][0] < self._posted[oldest][0]):
                oldest = pattern
        if oldest is None:
            for pattern in patterns:
                self._arrived.setdefault(pattern, deque()).append(message)
            return None
        _, receive = self._posted[oldest].popleft()
        if not self._posted[oldest]:
            del self._posted[oldest]
        return receive

    def unmatched(self) -> Receive | None:
        """A receive that is still waiting."""
        return next((queue[0][1] for queue in self._posted.values()), None)
