# A fine-tuning run on two GPUs, written for NVIDIA's plugin. Only the hold was added. A small Python
# program stands in for the trainer. It writes a checkpoint every ten steps and when it is told to
# stop, and goes on from there after a crash or a preemption.
#
#   nomad job run -detach -var output=/srv/runs/1 examples/finetune.nomad.hcl
#   gangctl logs -f finetune

variable "output" {
  description = "The folder for checkpoints, which every node must share."
  default     = "/tmp/finetune"
}

variable "dataset" {
  description = "The URL of a text file to train on. Without one, the run makes up its data."
  default     = ""
}

variable "steps" {
  description = "Training steps, of a tenth of a second each."
  default     = 100
}

job "finetune" {
  type = "batch"

  # The hold. No node meets this constraint, so the job waits until Caravan places it.
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  group "trainer" {
    task "train" {
      driver       = "raw_exec"
      kill_signal  = "SIGTERM"
      kill_timeout = "30s"

      config {
        command = "python3"
        args    = ["-u", "${NOMAD_TASK_DIR}/train.py", "${NOMAD_TASK_DIR}/config.json"]
      }

      dynamic "artifact" {
        for_each = compact([var.dataset])

        content {
          source      = artifact.value
          destination = "local/dataset.txt"
          mode        = "file"
        }
      }

      template {
        destination = "local/config.json"
        data        = jsonencode({ output = var.output, steps = var.steps, save_every = 10 })
      }

      resources {
        cpu    = 1000
        memory = 256

        device "nvidia/gpu" {
          count = 2

          affinity {
            attribute = "${device.attr.memory}"
            operator  = ">="
            value     = "80 GiB"
            weight    = 75
          }
        }
      }

      template {
        destination = "local/train.py"
        data        = <<PYTHON
"""Stands in for a trainer: each step adds the length of one sample to a sum."""

import json
import os
import signal
import sys
import threading
from pathlib import Path

CONFIG = json.loads(Path(sys.argv[1]).read_text())
CHECKPOINT = Path(CONFIG["output"], "checkpoint.json")
DATASET = Path(os.environ["NOMAD_TASK_DIR"], "dataset.txt")


def save(step: int, total: int) -> None:
    CHECKPOINT.parent.mkdir(parents=True, exist_ok=True)
    draft = CHECKPOINT.with_suffix(".draft")
    draft.write_text(json.dumps([step, total]))
    draft.replace(CHECKPOINT)
    print(f"saved step {step}")


stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())
samples = DATASET.read_text().splitlines() if DATASET.exists() else ["made up"]
step, total = json.loads(CHECKPOINT.read_text()) if CHECKPOINT.exists() else (0, 0)
print(f"starting at step {step} on {os.environ['NVIDIA_VISIBLE_DEVICES']}")
while step < CONFIG["steps"]:
    if stopping.wait(0.1):
        save(step, total)
        sys.exit(128 + signal.SIGTERM)
    step, total = step + 1, total + len(samples[step % len(samples)])
    if step % CONFIG["save_every"] == 0:
        save(step, total)
print(f"done after {step} steps, with the sum {total}")
PYTHON
      }
    }
  }
}
