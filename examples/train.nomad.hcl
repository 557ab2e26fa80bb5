# A gang: two members, each with half of a different GPU. None starts until all have their share.
#
#   nomad job run -detach examples/train.nomad.hcl
#   gangctl status train

variable "members" {
  default = 2
}

variable "milli" {
  description = "Each member's share: 500 is half of one GPU, and 2000 is two whole GPUs."
  default     = 500
}

variable "steps" {
  description = "Training steps, of a second each."
  default     = 3
}

job "train" {
  type = "batch"

  # The hold. No node meets this constraint, so the job waits until Caravan places it.
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  meta {
    gang_distinct_gpus = "true" # NCCL refuses two ranks on one GPU.
  }

  group "worker" {
    count = var.members

    task "train" {
      driver = "caravan"

      config {
        command = "python3"
        args    = ["-u", "${NOMAD_TASK_DIR}/train.py", "${var.steps}"]
      }

      resources {
        device "nvidia/milligpu" {
          count = var.milli
        }
      }

      template {
        destination = "local/train.py"
        data        = <<PYTHON
"""Stands in for data-parallel training: in each step, all ranks sum a number."""

import os
import socket
import sys
import time
from typing import TextIO

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
MASTER = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))


def meet() -> list[TextIO]:
    """Connects rank 0 with every other rank."""
    if RANK == 0:
        server = socket.create_server(MASTER, backlog=SIZE)
        return [server.accept()[0].makefile("rw") for _ in range(SIZE - 1)]
    for _ in range(1200):
        try:
            return [socket.create_connection(MASTER).makefile("rw")]
        except ConnectionRefusedError:
            time.sleep(0.1)
    sys.exit(f"rank 0 doesn't answer at {MASTER}")


def all_reduce(peers: list[TextIO], value: int) -> int:
    if RANK == 0:
        value += sum(int(peer.readline()) for peer in peers)
    for peer in peers:
        print(value, file=peer, flush=True)
    return value if RANK == 0 else int(peers[0].readline())


gpus, milli = os.environ["CUDA_VISIBLE_DEVICES"], os.environ["CARAVAN_GPU_MILLI"]
print(f"rank {RANK} of {SIZE} has {milli} milli of {gpus}")
links = meet()
print(f"met the gang at {MASTER[0]}:{MASTER[1]}")
for step in range(1, int(sys.argv[1]) + 1):
    time.sleep(1)
    print(f"step {step}: the ranks sum to {all_reduce(links, RANK)}")
PYTHON
      }
    }
  }
}
