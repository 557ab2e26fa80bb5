# ddp.py under torchrun, which needs no flags. By default torchrun starts a process for each of the
# member's GPUs, and the variable below overrides that. Remove the variable if you add GPUs, since
# NCCL refuses two ranks on one GPU.

variable "prefix" {
  description = "The Python environment, at the same path on every node."
  default     = "/usr/local"
}

locals {
  path = "${var.prefix}/bin:/usr/bin:/bin"
}

job "torchrun" {
  type = "batch"

  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  meta {
    gang_framework = "pytorch"
  }

  group "worker" {
    count = 2

    task "main" {
      driver = "caravan"

      config {
        command = "torchrun"
        args    = ["local/ddp.py"]
      }

      env {
        PATH               = local.path
        PET_NPROC_PER_NODE = "2"
      }

      template {
        data        = file("ddp.py")
        destination = "local/ddp.py"
      }

      resources {
        cpu    = 500
        memory = 2048
      }
    }
  }
}
