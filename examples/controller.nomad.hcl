# The controller as a Nomad job, which needs no stored token. With ACLs on, first give the job's
# workload identity the controller's policy:
#
#   nomad acl policy apply -namespace default -job caravan caravan-job config/controller-policy.hcl
#   nomad job run controller.nomad.hcl
#
# Whoever may submit a job named "caravan" in this namespace gets those rights.

variable "gangctl" {
  description = "The program's path on the clients."
  default     = "/usr/bin/gangctl"
}

variable "driver" {
  description = "exec needs a client that runs as root; raw_exec doesn't."
  default     = "exec"
}

variable "nomad" {
  description = "How to reach Nomad from a client. With mTLS, add NOMAD_CACERT, NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY."
  type        = map(string)
  default     = { NOMAD_ADDR = "http://127.0.0.1:4646" }
}

variable "config" {
  description = "The text of the controller's config file."
  default     = "log_level = \"info\""
}

# This must be a plain job. With the hold, it would wait for a controller to place it.
job "caravan" {
  type     = "service"
  priority = 100

  group "controller" {
    count = 2

    constraint {
      operator = "distinct_hosts"
      value    = "true"
    }

    # Without a history block in the config, each controller keeps a history of its own on this disk, where
    # read-fs in this namespace can read it. Give them one PostgreSQL database: see docs/history.md.
    ephemeral_disk {
      sticky  = true
      migrate = true
    }

    network {
      port "http" {}
    }

    restart {
      mode  = "delay"
      delay = "2s"
    }

    task "agent" {
      driver = var.driver
      env    = var.nomad

      # This sets NOMAD_TOKEN.
      identity {
        env = true
      }

      config {
        command = var.gangctl
        args    = ["agent", "-config", "${NOMAD_TASK_DIR}/controller.hcl", "-bind", "${NOMAD_ADDR_http}"]
      }

      template {
        destination   = "local/controller.hcl"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        data          = var.config
      }

      # The leader saves its usage figures and frees the lock before it exits.
      kill_timeout = "10s"

      resources {
        cpu    = 1000
        memory = 1024
      }
    }
  }
}
