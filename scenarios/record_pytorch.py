"""Records a small PyTorch job for replay. It needs torch, and not fabricsim; see docs/guide/workloads.md.

    torchrun --nproc-per-node 2 record_pytorch.py FOLDER

The job is a recommender: each rank holds an embedding table, whose vectors reach their samples in an all-to-all, and
DDP averages the gradients of the dense layers. To record your own job, copy `record`.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import distributed, nn, profiler

BATCH, LOOKUPS, WIDTH, ROWS = 32, 192, 256, 4096


def record(train_step: Callable[[], None], folder: str, steps: int = 3) -> None:
    """Writes a file for each rank. The first steps are left out: DDP is still arranging its buckets."""
    schedule = profiler.schedule(wait=5, warmup=2, active=steps, repeat=1)
    save = profiler.tensorboard_trace_handler(folder, f"rank{distributed.get_rank()}", use_gzip=True)
    with profiler.profile(schedule=schedule, on_trace_ready=save, record_shapes=True) as profile:
        for _ in range(5 + 2 + steps):
            train_step()
            profile.step()


class Exchange(torch.autograd.Function):
    """An all-to-all. Gradients go back by another, while DDP's all-reduces are still running."""

    @staticmethod
    def forward(_context: Any, sent: torch.Tensor) -> torch.Tensor:
        received = sent.new_empty(sent.shape)
        distributed.all_to_all_single(received, sent.contiguous())
        return received

    backward = forward


def recommender(device: torch.device) -> Callable[[], None]:
    ranks = distributed.get_world_size()
    table = nn.Embedding(ROWS, WIDTH, device=device)
    layers = [layer for size in (WIDTH, 1024, 1024) for layer in (nn.Linear(size, 1024), nn.ReLU())]
    dense = nn.parallel.DistributedDataParallel(nn.Sequential(*layers, nn.Linear(1024, 1)).to(device), bucket_cap_mb=4)
    optimizer = torch.optim.SGD([*table.parameters(), *dense.parameters()], lr=1e-4)

    def train_step() -> None:
        vectors = table(torch.randint(ROWS, (ranks, BATCH, LOOKUPS), device=device))
        loss = dense(Exchange.apply(vectors).sum(dim=2).mean(dim=0) / LOOKUPS).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return train_step


if __name__ == "__main__":
    on_gpu = torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    record(recommender(torch.device("cuda" if on_gpu else "cpu")), sys.argv[1])
    distributed.destroy_process_group()
