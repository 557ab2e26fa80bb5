# Two members of 400 milli and two of 600. On two GPUs there is one way to place them, a 400 and
# a 600 on each, and Caravan takes it.
#
# This suits members that don't talk to each other. NCCL refuses two ranks on one GPU: see train.nomad.hcl.

variable "name" {
  default = "mixed-shares"
}

job "mixed-shares" {
  id   = var.name
  name = var.name
  type = "batch"

  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  dynamic "group" {
    for_each = { actor = 400, learner = 600 }
    labels   = [group.key]

    content {
      count = 2

      task "main" {
        driver = "caravan"

        config {
          command = "/bin/sh"
          args    = ["-c", "echo \"$CARAVAN_GPU_MILLI milli of $CUDA_VISIBLE_DEVICES\""]
        }

        resources {
          device "nvidia/milligpu" {
            count = group.value
          }
        }
      }
    }
  }
}
