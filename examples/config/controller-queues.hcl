# gangctl agent -config controller-queues.hcl
#
# Three teams on a cluster of 64 GPUs. Send the controller SIGHUP after a change.

# Research is guaranteed 48 GPUs. What one of its teams leaves idle, anybody may borrow.
queue "research" {
  quota  = 48
  weight = 2

  queue "vision" {
    quota      = 32
    namespaces = ["vision", "vision-*"]
  }

  queue "speech" {
    quota      = 16
    limit      = 40
    namespaces = ["speech"]
  }
}

queue "serving" {
  quota      = 16
  namespaces = ["prod"]
}

# Everyone else runs on idle GPUs, and gives them back when their owners want them.
queue "default" {
  limit        = 16
  max_priority = 50
}

# Stop plain jobs that take GPUs. They bypass the queues, so no limit applies to them.
stop_unheld = true

preemption {
  min_run_time = "15m"

  # Preempted jobs have two minutes to write a checkpoint.
  signal = "SIGUSR1"
  grace  = "2m"
}

fair_share {
  half_life = "168h"
}

topology {
  level "zone" {
    attribute = "${node.datacenter}"
  }

  level "rack" {
    attribute = "${meta.rack}"
  }
}

# For jobs with gang_job_type = "transformer".
job_type "transformer" {
  throughput = { H100 = 3, A100 = 1, T4 = 0 }
}
