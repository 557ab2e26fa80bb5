variable "name" {}
variable "dir" {}
variable "members" { type = number }
variable "milli" { default = 100 }

variable "meta" {
  type    = map(string)
  default = {}
}

job "job" {
  id   = var.name
  name = var.name
  type = "batch"
  meta = var.meta

  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }

  group "member" {
    count = var.members

    task "main" {
      driver = "caravan"
      env    = { DIR = var.dir }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SCRIPT
          echo $NOMAD_ALLOC_ID >>$DIR/starts
          until [ -e $DIR/end ]; do
            if [ -e $DIR/crash-$GANG_ATTEMPT-$GANG_RANK ]; then exit 3; fi
            sleep 0.3
          done
          echo $NOMAD_ALLOC_ID >>$DIR/finished
          SCRIPT
        ]
      }

      logs {
        disabled = true
      }

      resources {
        device "nvidia/milligpu" {
          count = var.milli
        }
      }
    }
  }
}
