# A gang of two different groups: a leader without a GPU, and workers with a quarter of a GPU each.
# Ranks follow the order of the groups, so the leader is rank 0 and MASTER_ADDR is its address.

variable "driver" {
  description = "Any task driver works. Only caravan also keeps a task to its GPUs."
  default     = "caravan"
}

variable "distinct_gpus" {
  description = "NCCL refuses two ranks on one GPU. false lets members that don't use it share one."
  default     = true
}

locals {
  introduce = "echo \"$NOMAD_GROUP_NAME: rank $GANG_RANK of $GANG_SIZE, master $MASTER_ADDR:$MASTER_PORT, GPUs [$CUDA_VISIBLE_DEVICES]\""
}

job "leader-workers" {
  type = "batch"

  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  meta {
    gang_distinct_gpus = var.distinct_gpus
  }

  group "leader" {
    task "main" {
      driver = var.driver

      config {
        command = "/bin/sh"
        args    = ["-c", "${local.introduce}; echo hosts: $(cat \"$GANG_HOSTFILE\")"]
      }

      resources {
        cpu    = 2000
        memory = 1024
      }
    }
  }

  group "worker" {
    count = 3

    task "main" {
      driver = var.driver

      config {
        command = "/bin/sh"
        args    = ["-c", local.introduce]
      }

      resources {
        device "nvidia/milligpu" {
          count = 250
        }
      }
    }
  }
}
