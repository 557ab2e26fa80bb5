# A notebook server with every lifecycle hook, written for NVIDIA's plugin. Only the hold was added.
# Python's web server stands in for the notebook. The work is restored from a folder of the node
# before it starts, and saved there while it runs and after it has stopped.
#
#   nomad job run -detach -var home=/srv/notebooks/ada examples/notebook.nomad.hcl
#   nomad service info notebook

variable "home" {
  description = "The folder, on every node, that keeps the work between runs."
  default     = "/tmp/notebook-home"
}

locals {
  work = "${NOMAD_ALLOC_DIR}/data/work"
  save = "cp -R \"$WORK/.\" \"$SAVED\""
}

job "notebook" {
  type = "service"

  # The hold. No node meets this constraint, so the job waits until Caravan places it.
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  group "lab" {
    network {
      port "http" {}
    }

    service {
      name     = "notebook"
      provider = "nomad"
      port     = "http"

      check {
        type     = "tcp"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "restore" {
      driver = "raw_exec"

      lifecycle {
        hook = "prestart"
      }

      config {
        command = "/bin/sh"
        args    = ["-ec", "mkdir -p \"$SAVED\" \"$WORK\"; cp -R \"$SAVED/.\" \"$WORK\"; echo restored"]
      }

      env {
        SAVED = var.home
        WORK  = local.work
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }

    task "notebook" {
      driver = "raw_exec"
      leader = true

      config {
        command = "python3"
        args    = ["-u", "-m", "http.server", "--directory", local.work, "--bind", "${NOMAD_IP_http}", "${NOMAD_PORT_http}"]
      }

      resources {
        cpu    = 500
        memory = 256

        device "nvidia/gpu" {
          count = 1
        }
      }
    }

    task "announce" {
      driver = "raw_exec"

      lifecycle {
        hook = "poststart"
      }

      config {
        command = "python3"
        args = ["-u", "-c", <<PYTHON
import os
import socket
import time

address = (os.environ["NOMAD_IP_http"], int(os.environ["NOMAD_PORT_http"]))
while True:
    try:
        socket.create_connection(address).close()
        break
    except ConnectionRefusedError:
        time.sleep(0.2)
print(f"the notebook is at http://{os.environ['NOMAD_ADDR_http']}/")
PYTHON
        ]
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }

    task "autosave" {
      driver = "raw_exec"

      lifecycle {
        hook    = "poststart"
        sidecar = true
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "while ${local.save}; do echo saved; sleep 300; done"]
      }

      env {
        SAVED = var.home
        WORK  = local.work
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }

    task "save" {
      driver = "raw_exec"

      lifecycle {
        hook = "poststop"
      }

      config {
        command = "/bin/sh"
        args    = ["-ec", "${local.save}; echo saved"]
      }

      env {
        SAVED = var.home
        WORK  = local.work
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }
  }
}
