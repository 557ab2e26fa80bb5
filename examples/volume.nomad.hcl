# A gang that writes to a host volume. Caravan places it only on nodes that have the volume:
#
#   client {
#     host_volume "checkpoints" {
#       path = "/srv/checkpoints"
#     }
#   }

variable "distinct_gpus" {
  description = "NCCL refuses two ranks on one GPU. false lets members that don't use it share one."
  default     = true
}

job "volume" {
  type = "batch"

  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  meta {
    gang_distinct_gpus = var.distinct_gpus
  }

  group "worker" {
    count = 2

    volume "checkpoints" {
      type   = "host"
      source = "checkpoints"
    }

    task "main" {
      driver = "caravan"

      volume_mount {
        volume      = "checkpoints"
        destination = "/mnt"
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "echo \"saved in attempt $GANG_ATTEMPT\" >/mnt/rank-$GANG_RANK"]
      }

      resources {
        device "nvidia/milligpu" {
          count = 500
        }
      }
    }
  }
}
