// NVML's hard memory limits. This file follows state.c and nvml.c in one unit, so it has their helpers,
// DRIVER_MAJOR, and the types and prototypes of NVIDIA's nvml.h.
//
// Each limit is a line "UUID SOFT HARD CGROUP" of the file STATE_DIR/limits, where the last one counts.
// The stand-in for CUDA obeys them.
#if DRIVER_MAJOR >= 615

static nvmlReturn_t open_cgroup(const char *path) {
  if (!path) return BAD_ARGUMENT;
  DIR *dir = opendir(path);
  return dir && closedir(dir) == 0 ? OK : NVML_ERROR_OPERATING_SYSTEM;
}

nvmlReturn_t nvmlDeviceSetMemoryLimits_v1(nvmlDevice_t device, nvmlSetMemoryLimits_v1_t *out) {
  QUERY;
  char uuid[LINE] = "";
  int too_large = out->hardLimit != NVML_DEVICE_MEMORY_LIMIT_MAX && out->hardLimit > number(gpu, "memory") * MIB;
  if (too_large || out->softLimit > out->hardLimit) return BAD_ARGUMENT;
  if (geteuid() != 0) return NVML_ERROR_NO_PERMISSION;
  if (number(gpu, "mig")) return UNSUPPORTED;
  if (open_cgroup(out->nameSpace)) return open_cgroup(out->nameSpace);
  FILE *file = fopen(STATE_DIR "/limits", "ae");
  if (!file) return NVML_ERROR_UNKNOWN;
  nth(gpu, "uuid", 0, uuid);
  fprintf(file, "%s %llu %llu %s\n", uuid, out->softLimit, out->hardLimit, out->nameSpace);
  return fclose(file) == 0 ? OK : NVML_ERROR_UNKNOWN;
}

nvmlReturn_t nvmlDeviceGetMemoryLimits_v1(nvmlDevice_t device, nvmlGetMemoryLimits_v1_t *out) {
  QUERY;
  char uuid[LINE] = "", limited[LINE], cgroup[4096];
  unsigned long long soft, hard;
  nvmlReturn_t result = NVML_ERROR_NOT_FOUND;
  if (open_cgroup(out->nameSpace)) return open_cgroup(out->nameSpace);
  nth(gpu, "uuid", 0, uuid);
  FILE *file = fopen(STATE_DIR "/limits", "re");
  while (file && fscanf(file, "%255s %llu %llu %4095[^\n]", limited, &soft, &hard, cgroup) == 4) {
    if (strcmp(limited, uuid) || strcmp(cgroup, out->nameSpace)) continue;
    out->softLimit = soft, out->hardLimit = hard, out->currentUsed = 0;
    result = OK;
  }
  if (file) fclose(file);
  return result;
}

#endif
