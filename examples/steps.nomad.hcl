# Many small steps in one gang. Every member runs the same line: rank 0 hands out the steps, and
# each member runs two at a time on its half of a GPU. Steps don't use NCCL, so members may share a GPU.

variable "members" {
  default = 2
}

job "steps" {
  type = "batch"

  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  group "worker" {
    count = var.members

    task "main" {
      driver = "caravan"

      config {
        command = "gangctl"
        args = [
          "parallel", "-gpus", "0.25", "--keep-order",
          "echo rate {1}, seed {2}: rank $GANG_RANK, $CARAVAN_GPU_MILLI milli of $CUDA_VISIBLE_DEVICES",
          ":::", "0.1", "0.01", "0.001", ":::", "1", "2", "3", "4",
        ]
      }

      resources {
        device "nvidia/milligpu" {
          count = 500
        }
      }
    }
  }
}
