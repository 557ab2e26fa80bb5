# An inference server with a model cache, written for NVIDIA's plugin. Only the hold was added.
# A small Python program stands in for the server. Its cache is on a sticky disk, so that an update
# or a restart doesn't fetch the model again.
#
#   nomad job run -detach examples/inference.nomad.hcl
#   nomad service info inference
#   curl http://ADDRESS/v1/models

variable "model" {
  default = "example/tiny-8b"
}

variable "context_length" {
  default = 8192
}

variable "tags" {
  type    = list(string)
  default = ["llm"]
}

job "inference" {
  type = "service"

  # The hold. No node meets this constraint, so the job waits until Caravan places it.
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  # Loading a model takes long.
  update {
    max_parallel      = 1
    min_healthy_time  = "20s"
    healthy_deadline  = "20m"
    progress_deadline = "30m"
  }

  group "server" {
    ephemeral_disk {
      sticky  = true
      migrate = true
      size    = 1000
    }

    network {
      port "api" {}
    }

    service {
      name     = "inference"
      provider = "nomad"
      port     = "api"
      tags     = var.tags

      check {
        type     = "http"
        path     = "/health"
        interval = "2s"
        timeout  = "1s"
      }
    }

    task "server" {
      driver       = "raw_exec"
      kill_signal  = "SIGTERM"
      kill_timeout = "30s"

      config {
        command = "python3"
        args    = ["-u", "${NOMAD_TASK_DIR}/server.py", "${var.model}", "${var.context_length}"]
      }

      env {
        MODEL_CACHE = "${NOMAD_ALLOC_DIR}/data/models"
      }

      # A new key restarts the server: nomad var put nomad/jobs/inference api_key=KEY
      template {
        destination = "secrets/server.env"
        env         = true
        data        = <<-ENV
          {{ if nomadVarExists "nomad/jobs/inference" }}
          API_KEY={{ with nomadVar "nomad/jobs/inference" }}{{ .api_key }}{{ end }}
          {{ end }}
        ENV
      }

      resources {
        cpu    = 500
        memory = 256

        device "nvidia/gpu" {
          count = 1

          constraint {
            attribute = "${device.attr.memory}"
            operator  = ">="
            value     = "24 GiB"
          }
        }
      }

      template {
        destination = "local/server.py"
        data        = <<PYTHON
"""Stands in for an inference server: it fetches a model once, and then answers for it."""

import json
import os
import secrets
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODEL, CONTEXT_LENGTH = sys.argv[1], int(sys.argv[2])
WEIGHTS = Path(os.environ["MODEL_CACHE"], MODEL, "weights")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        key = os.environ.get("API_KEY")
        if self.path == "/health":
            self.answer(200, {})
        elif key and self.headers["Authorization"] != f"Bearer {key}":
            self.answer(401, {"error": "wrong key"})
        else:
            model = {"id": MODEL, "context_length": CONTEXT_LENGTH, "revision": WEIGHTS.read_text()}
            self.answer(200, {"data": [model]})

    def answer(self, status: int, body: object) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if WEIGHTS.exists():
    print(f"found {MODEL} in the cache")
else:
    print(f"fetching {MODEL}")
    WEIGHTS.parent.mkdir(parents=True, exist_ok=True)
    WEIGHTS.write_text(secrets.token_hex(8))
print(f"serving on {os.environ['NVIDIA_VISIBLE_DEVICES']}")
address = (os.environ["NOMAD_IP_api"], int(os.environ["NOMAD_PORT_api"]))
ThreadingHTTPServer(address, Handler).serve_forever()
PYTHON
      }
    }
  }
}
