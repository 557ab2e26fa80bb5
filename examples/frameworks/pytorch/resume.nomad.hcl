# A training run under torchrun that saves when it is preempted, and later resumes at that step.

variable "prefix" {
  description = "The Python environment, at the same path on every node."
  default     = "/usr/local"
}

variable "checkpoint" {
  description = "The checkpoint's file, in a folder that all nodes share."
  type        = string
}

variable "steps" {
  default = 300
}

locals {
  path = "${var.prefix}/bin:/usr/bin:/bin"
}

job "resume" {
  type = "batch"

  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  meta {
    gang_framework = "pytorch"

    # The signal goes to the workers, which handle it, and not to torchrun, which would die of it.
    # The job is stopped when all its members have exited, or after two minutes.
    gang_checkpoint = "SIGUSR1@2m"
  }

  group "worker" {
    count = 2

    task "main" {
      driver = "caravan"

      config {
        command = "torchrun"
        args    = ["local/resume.py"]
      }

      env {
        PATH               = local.path
        PET_NPROC_PER_NODE = "2"
        CHECKPOINT         = var.checkpoint
        STEPS              = var.steps
      }

      template {
        data        = file("resume.py")
        destination = "local/resume.py"
      }

      resources {
        cpu    = 500
        memory = 2048
      }
    }
  }
}
