"""The PyTorch tasks of the checks. Usage: work.py cuda|cpu train|keep-training|keep-busy|rest|exceed|gloo|nccl

Like cudahold, each prints lines of a key and a value, and the line "done" when it has said all.
"""

import ctypes
import datetime
import os
import sys
import time
import uuid

import torch
import torch.distributed as dist

MIB = 1 << 20
# No task outlives a kit that was killed by more than this.
LONGEST_SECONDS = 600


def say(key: str, value: object = "") -> None:
    """Writes the line in one piece, since NCCL logs to the same output."""
    os.write(1, f"{key} {value}\n".encode())


def uuids_from_libcuda() -> "list[str]":
    cuda = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *args: object) -> None:
        result = getattr(cuda, name)(*args)
        if result != 0:
            raise SystemExit(f"{name} returned {result}")

    count, device, raw = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    found = []
    for ordinal in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), ordinal)
        call("cuDeviceGetUuid", raw, device)
        found.append(str(uuid.UUID(bytes=raw.raw)))
    return found


def uuids(device: torch.device) -> "list[str]":
    """Returns the GPUs that the process sees. Older PyTorch doesn't tell their UUIDs."""
    if device.type == "cuda" and hasattr(torch.cuda.get_device_properties(0), "uuid"):
        return [str(torch.cuda.get_device_properties(i).uuid) for i in range(torch.cuda.device_count())]
    return uuids_from_libcuda()


def make_model(device: torch.device) -> torch.nn.Module:
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(32, 128), torch.nn.Tanh(), torch.nn.Linear(128, 1)).to(device)


def fit(model: torch.nn.Module, device: torch.device, seed: int) -> "tuple[float, float]":
    """Teaches the model the scaled sum of its inputs, and returns the first loss and the last."""
    inputs = torch.randn(256, 32, generator=torch.Generator().manual_seed(seed)).to(device)
    wanted = inputs.sum(dim=1, keepdim=True) / 8
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    losses = []
    for _ in range(100):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), wanted)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    if not losses[-1] < losses[0] / 10:
        raise SystemExit(f"the loss went only from {losses[0]} to {losses[-1]}")
    return losses[0], losses[-1]


def train(device: torch.device) -> None:
    first, last = fit(make_model(device), device, seed=1)
    say("loss", f"{first:.3f} to {last:.3f}")


def keep_training(device: torch.device) -> None:
    end = time.monotonic() + LONGEST_SECONDS
    while time.monotonic() < end:
        train(device)
        time.sleep(0.5)


def keep_busy(device: torch.device) -> None:
    matrix = torch.randn(4096, 4096, device=device)
    say("loaded")
    end = time.monotonic() + LONGEST_SECONDS
    while time.monotonic() < end:
        (matrix @ matrix)[0, 0].item()


def rest(device: torch.device) -> None:
    """Keeps its context and its memory, and does no more."""
    train(device)
    say("loaded")
    time.sleep(LONGEST_SECONDS)


def exceed(device: torch.device) -> None:
    """Takes a quarter more than the share, an eighth at a time, and holds it unless it is refused."""
    share_mib = int(os.environ["CARAVAN_GPU_MEMORY_MIB"])
    say("share", share_mib)
    if device.type == "cuda":
        say("total", torch.cuda.mem_get_info(0)[1] // MIB)
    held: list[torch.Tensor] = []
    try:
        while len(held) < 10:
            held.append(torch.ones(share_mib * MIB // 8, dtype=torch.uint8, device=device))
    except RuntimeError as error:
        # OutOfMemoryError is a RuntimeError, and older PyTorch lacks it.
        if "out of memory" not in str(error):
            raise
        say("memory", "refused")
        # A refusal must leave the program able to go on.
        held.clear()
        torch.cuda.empty_cache()
        train(device)
        return
    say("memory", "held")
    time.sleep(LONGEST_SECONDS)


def all_reduce(device: torch.device, backend: str) -> None:
    dist.init_process_group(backend, timeout=datetime.timedelta(seconds=120))
    rank, size = dist.get_rank(), dist.get_world_size()
    ranks = torch.full((MIB,), rank + 1.0, device=device)
    dist.all_reduce(ranks)
    if not bool((ranks == size * (size + 1) / 2).all()):
        raise SystemExit(f"the ranks sum to between {ranks.min().item()} and {ranks.max().item()}")
    say("sum", int(ranks[0].item()))

    # Each rank has its own data, so their weights end equal only if their gradients were averaged.
    model = torch.nn.parallel.DistributedDataParallel(make_model(device), device_ids=[0] if device.type == "cuda" else None)
    fit(model, device, seed=rank + 1)
    say("weights", f"{sum(p.detach().cpu().double().abs().sum().item() for p in model.parameters()):.4f}")
    # No rank leaves while the other still needs it.
    dist.all_reduce(ranks)
    ranks[0].item()
    dist.destroy_process_group()


def main() -> None:
    kind, task = sys.argv[1:]
    device = torch.device("cuda", 0) if kind == "cuda" else torch.device("cpu")
    torch.set_num_threads(1)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    say("ids", os.environ["CUDA_VISIBLE_DEVICES"])
    say("booked", os.environ["NVIDIA_VISIBLE_DEVICES"])
    for found in uuids(device):
        say("sees", "GPU-" + found)
    if task in ("gloo", "nccl"):
        all_reduce(device, task)
    else:
        tasks = {"train": train, "keep-training": keep_training, "keep-busy": keep_busy, "rest": rest, "exceed": exceed}
        tasks[task](device)
    say("done")


if __name__ == "__main__":
    main()
