# A jobspec for NVIDIA's device plugin. Nothing in it is Caravan's: gangctl run adds the hold.
variable "image" {}
variable "ids" {}

job "nvidia" {
  group "server" {
    network {
      port "http" { to = 8000 }
    }

    task "main" {
      driver = "docker"

      config {
        image   = var.image
        ports   = ["http"]
        command = "/bin/sh"
        args    = ["-c", "report; echo served >/tmp/index.html; trap exit TERM; httpd -f -p 8000 -h /tmp & wait"]
      }

      resources {
        device "nvidia/gpu" {
          count = 2

          constraint {
            attribute = "${device.attr.memory}"
            operator  = ">="
            value     = "40 GiB"
          }

          constraint {
            attribute = "${device.attr.driver_version}"
            operator  = "version"
            value     = ">= 535"
          }

          constraint {
            attribute = "${device.ids}"
            operator  = "set_contains_any"
            value     = var.ids
          }

          affinity {
            attribute = "${device.model}"
            value     = "NVIDIA H100 80GB HBM3"
            weight    = 50
          }
        }
      }
    }
  }
}
