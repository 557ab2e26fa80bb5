"""Trains until SIGUSR1 asks it to save, and goes on from that step when it is run again."""

import os
import signal
import time
from pathlib import Path
from types import FrameType

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

CHECKPOINT = Path(os.environ["CHECKPOINT"])
STEPS = int(os.environ["STEPS"])


class SaveRequest:
    """Remembers the signal, since a handler runs in the middle of a step and must not save."""

    def __init__(self) -> None:
        self.heard = False
        signal.signal(signal.SIGUSR1, self.hear)

    def hear(self, _signal: int, _frame: FrameType | None) -> None:
        self.heard = True

    def heard_by_any_rank(self) -> bool:
        """Ranks hear it at different moments, and must all stop after the same step."""
        heard = torch.tensor(int(self.heard))
        dist.all_reduce(heard, op=dist.ReduceOp.MAX)
        return bool(heard)


def save(model: torch.nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
    """Replaces the checkpoint whole, so that a kill leaves the last one intact."""
    if dist.get_rank() == 0:
        partial = CHECKPOINT.with_suffix(".partial")
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, partial)
        partial.replace(CHECKPOINT)
    dist.barrier()


def load(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Returns the number of steps that are done."""
    if not CHECKPOINT.exists():
        return 0
    saved = torch.load(CHECKPOINT)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return int(saved["step"])


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def train(request: SaveRequest) -> None:
    wanted = torch.arange(1.0, 5.0)
    model = DistributedDataParallel(torch.nn.Linear(4, 1, bias=False))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    done = load(model, optimizer)
    say(f"starting after step {done}")

    for step in range(done + 1, STEPS + 1):
        inputs = torch.randn(32, 4)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs)[:, 0], inputs @ wanted).backward()
        optimizer.step()
        time.sleep(0.1)  # A real model would take at least this long.
        say(f"step {step}")
        if request.heard_by_any_rank():
            save(model, optimizer, step)
            say(f"saved step {step}")
            return

    weight = model.module.weight
    if not torch.allclose(weight.detach()[0], wanted, atol=0.05):
        raise SystemExit(f"learned {weight}, not {wanted}")
    say(f"ok: the optimizer took {int(optimizer.state[weight]['step'])} steps")


def main() -> None:
    request = SaveRequest()
    dist.init_process_group("gloo")
    train(request)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
