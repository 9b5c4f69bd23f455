"""An allreduce that sends half of the buffer each way round the ring, to use both directions of a torus's links."""


def allreduce(group):
    members = list(range(group.size))
    group.ring(members, part=(0, 2), channel=0)
    group.ring(members[::-1], part=(1, 2), channel=1)
