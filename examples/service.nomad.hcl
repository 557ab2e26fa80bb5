# A service as a gang, such as a model served in two shards. When one member fails, both restart.
# Without the proxy, submit it with -detach: otherwise `nomad job run` waits for a deployment, and a gang has none.

variable "distinct_gpus" {
  description = "NCCL refuses two ranks on one GPU. false lets members that don't use it share one."
  default     = true
}

job "serve" {
  type = "service"

  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  meta {
    gang_distinct_gpus = var.distinct_gpus
  }

  group "shard" {
    count = 2

    network {
      port "http" {}
    }

    service {
      name     = "serve"
      provider = "nomad"
      port     = "http"
    }

    task "serve" {
      driver = "caravan"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SHELL
          cd "$NOMAD_TASK_DIR"
          echo "shard $GANG_RANK of $GANG_SIZE, attempt $GANG_ATTEMPT" | tee index.html
          exec python3 -m http.server --bind "$NOMAD_IP_http" "$NOMAD_PORT_http"
        SHELL
        ]
      }

      resources {
        device "nvidia/milligpu" {
          count = 250
        }
      }
    }
  }
}
