# Open MPI without ssh. The launcher runs mpirun, and is not part of the MPI world.

variable "prefix" {
  description = "The Python environment, at the same path on every node."
  default     = "/usr/local"
}

locals {
  path = "${var.prefix}/bin:/usr/bin:/bin"
}

job "mpi" {
  type = "batch"

  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  meta {
    gang_framework = "mpi"
  }

  group "launcher" {
    meta {
      gang_ranked = "false"
    }

    task "main" {
      driver = "caravan"

      config {
        command = "gangctl"
        args    = ["member", "mpi", "--", "mpirun", "python", "local/pi.py"]
      }

      env {
        PATH = local.path
      }

      resources {
        cpu    = 500
        memory = 256
      }
    }
  }

  group "worker" {
    count = 3

    task "main" {
      driver = "caravan"

      config {
        command = "gangctl"
        args    = ["member", "mpi"]
      }

      env {
        PATH = local.path
      }

      template {
        data        = file("pi.py")
        destination = "local/pi.py"
      }

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
