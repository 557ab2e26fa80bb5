bind              = "127.0.0.1:9000"
state_namespace   = "ops"
log_level         = "DEBUG"
log_json          = true
stop_unheld       = true
max_waiting       = 500
start_timeout     = "1m"
download_timeout  = "3h"
keep_room         = "30s"
restart_delay     = "1s"
max_restart_delay = "1h"

placement {
  policy = "bestfit"
  seed   = 7
}

backfill {
  enabled          = false
  reservation_wait = "90s"
}

preemption {
  enabled      = false
  max_grace    = "20m"
  min_run_time = "15m"
  signal       = "usr1"
  grace        = "2m"
}

fair_share {
  half_life = "1h"
}

topology {
  level "zone" { attribute = "${node.datacenter}" }
  level "rack" { attribute = "$${meta.rack}" }
  level "row" { attribute = "attr.a.b-c" }
}

webhook {
  url     = "http://127.0.0.1:1/hook"
  timeout = "3s"
  retries = 0
}

proxy {
  bind             = "0.0.0.0:4645"
  cert_file        = "proxy.pem"
  key_file         = "proxy-key.pem"
  nomad_address    = "https://nomad.example.com:4646"
  source_addresses = ["192.0.2.1", "2001:db8::1"]
  max_connections  = 400
  max_body         = "2MiB"
  jobs             = "keys"
  namespaces       = ["lab-*", "prod"]
  allow_opt_out    = false
}

job_type "llm" {
  throughput = { H100 = 3, "Tesla T4" = 0 }
}

queue "lab" {
  quota        = 8
  limit        = 12.5
  weight       = 2
  max_priority = 70
  namespaces   = ["lab-*"]

  queue "vision" {
    quota       = 0.5
    default_for = ["lab-1"]
  }
}

queue "closed" {
  limit   = 0
  movable = true
  rounds { length = "10m" }
}

moves {
  max_per_job  = 2
  restart_cost = "30s"
}

job_webhook {
  url     = "http://127.0.0.1:1/jobs"
  secret  = "0123456789abcdef"
  timeout = "4s"
}

slurm {
  cluster_name           = "lab"
  default_partition      = "cpu"
  default_memory_per_cpu = "2GiB"
  shards_per_gpu         = 4
  reserve_cores          = true

  partition "gpu" {
    pool  = "h100"
    queue = "vision"
  }
  partition "cpu" {}
  account "cv" { queue = "vision" }
  qos "low" {
    queue       = "closed"
    priority    = 10
    preemptible = false
  }
  gpu_type "ampere" { models = ["A100", "A40"] }
}
