# What Caravan adds to the config of a Nomad client. Both programs go in the client's plugin_dir,
# and each label is the name of its file.

# On nodes with GPUs.
plugin "nomad-device-caravan" {
  config {}
}

# On every node that runs members of a gang, with GPUs or without: the driver also runs the gate.
plugin "nomad-driver-caravan" {
  config {
    # CUDA_VISIBLE_DEVICES gets numbers, as DeepSpeed and many vLLM releases need. The default is UUIDs.
    gpu_ids = "ordinals"
  }
}

# Without this, Nomad asks no driver for its tasks' CPU and memory use.
telemetry {
  publish_allocation_metrics = true
}
