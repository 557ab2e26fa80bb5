# A job with most of Nomad's blocks, each with other values than its defaults. It is only ever stored.
job "every-block" {
  name        = "all"
  type        = "service"
  priority    = 60
  datacenters = ["east", "west"]
  node_pool   = "gpus"
  all_at_once = true

  meta {
    gang_walltime = "1h"
    team          = "vision"
  }

  ui {
    description = "Everything"
    link {
      label = "Docs"
      url   = "http://127.0.0.1/docs"
    }
  }

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  affinity {
    attribute = "${node.class}"
    value     = "fast"
    weight    = 20
  }

  spread {
    attribute = "${node.datacenter}"
    weight    = 30
    target "east" { percent = 60 }
  }

  update {
    max_parallel     = 2
    min_healthy_time = "3s"
    auto_revert      = true
  }

  migrate { max_parallel = 2 }

  group "g" {
    count          = 3
    shutdown_delay = "2s"

    meta { role = "worker" }

    constraint {
      attribute = "${meta.rack}"
      operator  = "is_set"
    }

    constraint {
      attribute = "${attr.cpu.arch}"
      value     = "amd64"
    }

    restart {
      attempts         = 5
      render_templates = true
    }

    reschedule { delay = "40s" }

    disconnect { lost_after = "1h" }

    ephemeral_disk {
      size   = 200
      sticky = true
    }

    scaling {
      min = 1
      max = 9
      policy { cooldown = "1m" }
    }

    consul { cluster = "default" }

    volume "data" {
      type      = "host"
      source    = "data"
      read_only = true
    }

    network {
      mode     = "bridge"
      hostname = "worker"
      port "http" { to = 80 }
      port "grpc" {}
      port "admin" { static = 9000 }
      dns {
        servers  = ["127.0.0.2", "127.0.0.3"]
        searches = ["lab"]
      }
    }

    service {
      name         = "${JOB}-web"
      port         = "http"
      tags         = ["a", "b"]
      canary_tags  = ["c"]
      address_mode = "alloc"
      on_update    = "require_healthy"
      meta { tier = "front" }
      tagged_addresses { lan = "127.0.0.4" }
      weights { passing = 3 }

      check {
        name     = "alive"
        type     = "http"
        path     = "/health"
        method   = "POST"
        interval = "5s"
        timeout  = "1s"
        header { Accept = ["text/plain", "text/html"] }
        check_restart {
          limit = 3
          grace = "9s"
        }
      }

      check {
        name     = "open"
        type     = "grpc"
        interval = "6s"
        timeout  = "2s"
      }

      connect {
        sidecar_service {
          tags = ["side"]
          proxy {
            upstreams {
              destination_name = "store"
              local_bind_port  = 7000
            }
          }
        }
        sidecar_task {
          resources { cpu = 70 }
        }
      }
    }

    task "setup" {
      driver = "caravan"
      config { command = "true" }
      lifecycle {
        hook    = "prestart"
        sidecar = true
      }
    }

    task "main" {
      driver       = "caravan"
      user         = "nobody"
      leader       = true
      kill_signal  = "SIGUSR2"
      kill_timeout = "9s"

      config {
        command = "/bin/sleep"
        args    = ["1", 2]
      }

      env {
        A     = "1"
        Kind  = "a name that one of Nomad's fields has too"
        EMPTY = ""
      }

      logs { max_files = 3 }

      identity {
        env  = true
        file = true
      }

      identity {
        name          = "other"
        aud           = ["a", "b"]
        ttl           = "1h"
        change_mode   = "signal"
        change_signal = "sighup"
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      artifact {
        source      = "http://127.0.0.1:1/data"
        destination = "local/data"
        options { archive = "false" }
      }

      template {
        data          = "x"
        destination   = "local/x"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        wait {
          min = "2s"
          max = "9s"
        }
      }

      action "hello" {
        command = "echo"
        args    = ["hello", "there"]
      }

      resources {
        cpu        = 200
        memory     = 100
        memory_max = 150
        device "nvidia/milligpu" {
          count = 100
          constraint {
            attribute = "${device.attr.model}"
            value     = "H100"
          }
        }
      }
    }
  }
}
