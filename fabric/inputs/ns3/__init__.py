"""The files of the ns-3 RDMA model and its forks."""
