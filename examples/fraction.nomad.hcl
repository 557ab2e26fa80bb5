# One task with a part of a GPU. Run it under several names, and they share one GPU:
#
#   for name in a b c; do nomad job run -detach -var name=$name examples/fraction.nomad.hcl; done
#   gangctl gpus

variable "name" {
  default = "fraction"
}

variable "milli" {
  description = "1 to 1000 of one GPU, or whole thousands."
  default     = 300
}

variable "seconds" {
  default = 60
}

job "fraction" {
  id   = var.name
  name = var.name
  type = "batch"

  # The hold, which hands the job to Caravan. A plain job can also get up to 1000 milli of one GPU,
  # but Nomad then chooses the GPU.
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  group "main" {
    task "main" {
      driver = "caravan"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SHELL
          echo "$CARAVAN_GPU_MILLI milli and $CARAVAN_GPU_MEMORY_MIB MiB of $CUDA_VISIBLE_DEVICES"
          exec sleep ${var.seconds}
        SHELL
        ]
      }

      resources {
        device "nvidia/milligpu" {
          count = var.milli
        }
      }
    }
  }
}
