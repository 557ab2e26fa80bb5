"""Fits a line with DistributedDataParallel. Each rank's data reveals only one weight."""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    wanted = torch.arange(1.0, size + 1)
    inputs = torch.zeros(16, size)
    inputs[:, rank] = torch.linspace(-2, 2, 16)

    model = DistributedDataParallel(torch.nn.Linear(size, 1, bias=False))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2 * size)
    for _ in range(30):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs)[:, 0], inputs @ wanted)
        loss.backward()
        optimizer.step()

    weights = model.module.weight.detach()[0]
    dist.barrier()
    dist.destroy_process_group()
    if not torch.allclose(weights, wanted, atol=1e-3):
        raise SystemExit(f"rank {rank} learned {weights}, not {wanted}")
    # torchrun's workers share one unbuffered output, so the line goes out in one piece.
    print(f"ok: rank {rank} of {size}\n", end="")


if __name__ == "__main__":
    main()
