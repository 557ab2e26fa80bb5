# The least ACL policy with which the controller works.
#
#   nomad acl policy apply caravan-controller controller-policy.hcl
#   nomad acl token create -name caravan-controller -policy caravan-controller

namespace "*" {
  # The controller reads Caravan jobs, registers them again with their placement, and signals and stops
  # their members. Nomad demands csi-mount-volume of whoever registers a job with a CSI volume.
  # With read-logs it keeps the end of a failed member's output in the history.
  capabilities = ["list-jobs", "read-job", "submit-job", "alloc-lifecycle", "read-logs", "csi-mount-volume"]

  variables {
    # The gates.
    path "nomad/jobs/*/gang-gate" {
      capabilities = ["read", "write", "destroy", "list"]
    }
  }
}

# Nomad applies only the closest rule to a namespace, so this one repeats the one above.
namespace "default" {
  capabilities = ["list-jobs", "read-job", "submit-job", "alloc-lifecycle", "read-logs", "csi-mount-volume"]

  variables {
    path "nomad/jobs/*/gang-gate" {
      capabilities = ["read", "write", "destroy", "list"]
    }

    # The controller's own records, its usage, and the copies that it keeps of damaged ones. Let no user read
    # caravan/slurm/secret, which opens the scripts and environments of sbatch's jobs.
    path "caravan/*" {
      capabilities = ["read", "write", "destroy", "list"]
    }
  }
}

node {
  policy = "read"
}

node_pool "*" {
  policy = "read"
}

# The scheduler's configuration.
operator {
  policy = "read"
}

# Nomad demands these two of whoever registers a job with a host volume or a CSI volume.
host_volume "*" {
  policy = "write"
}

plugin {
  policy = "read"
}
