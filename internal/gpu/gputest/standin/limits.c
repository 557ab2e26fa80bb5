// NVML's hard memory limits. This file follows state.c and nvml.c in one unit, so it has their helpers,
// DRIVER_MAJOR, and the types and prototypes of NVIDIA's nvml.h.
