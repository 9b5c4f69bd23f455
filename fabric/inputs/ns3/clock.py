"""The ns-3 RDMA model's clock."""

NS_PER_S = 10**9


def model_time_ns(time_s: float) -> int:
    """The model cuts a time to 64 binary places and then to whole nanoseconds, so 2.001 s is 2,000,999,999 ns."""
    return int(time_s * 2.0**64) * NS_PER_S >> 64
