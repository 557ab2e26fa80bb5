// The functions of the stand-in for NVML. See state.c.

// The first driver to have each thing that older ones lack.
#define HAS_MEMORY_V2 (DRIVER_MAJOR >= 510)
#define HAS_PROCESSES_V3 (DRIVER_MAJOR >= 510)
#define HAS_FABRIC (DRIVER_MAJOR >= 525)
#define HAS_FABRIC_V2 (DRIVER_MAJOR >= 550)
#define HAS_NUMA_NODE_ID (DRIVER_MAJOR >= 550)
#define HAS_RECOVERY_ACTION (DRIVER_MAJOR >= 565)
#define HAS_FABRIC_V3 (DRIVER_MAJOR >= 580)

nvmlReturn_t nvmlInit_v2(void) {
  nvmlReturn_t error = (nvmlReturn_t)number(-1, "init_error");
  if (!error) users++;
  return error;
}

nvmlReturn_t nvmlShutdown(void) {
  if (!users) return NVML_ERROR_UNINITIALIZED;
  users--;
  return OK;
}

const char *nvmlErrorString(nvmlReturn_t code) {
  switch (code) {
    case OK: return "Success";
    case NVML_ERROR_UNINITIALIZED: return "Uninitialized";
    case BAD_ARGUMENT: return "Invalid Argument";
    case UNSUPPORTED: return "Not Supported";
    case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
    case TOO_SMALL: return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_TIMEOUT: return "Timeout";
    case NVML_ERROR_FUNCTION_NOT_FOUND: return "Function Not Found";
    case LOST: return "GPU is lost";
    case NVML_ERROR_RESET_REQUIRED: return "GPU requires reset";
    case NVML_ERROR_ARGUMENT_VERSION_MISMATCH: return "Argument version mismatch";
    default: return "Unknown Error";
  }
}

// Starts every function about the machine whose result goes to out.
#define QUERY_MACHINE                          \
  if (!users) return NVML_ERROR_UNINITIALIZED; \
  if (!out) return BAD_ARGUMENT

nvmlReturn_t nvmlDeviceGetCount_v2(uint *out) { QUERY_MACHINE; *out = (uint)number(-1, "count"); return OK; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *out, uint size) {
  QUERY_MACHINE;
  return (uint)snprintf(out, size, "%d.00", DRIVER_MAJOR) < size ? OK : TOO_SMALL;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(uint index, nvmlDevice_t *out) {
  QUERY_MACHINE;
  if (index >= MOST_GPUS || index >= number(-1, "count")) return BAD_ARGUMENT;
  *out = handle_of((int)index);
  return failure((int)index, __func__);
}

// Description.

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *out, uint size) { QUERY; return text(gpu, "uuid", out, size); }
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *out, uint size) { QUERY; return text(gpu, "model", out, size); }
nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, uint *out) { QUERY; *out = (uint)gpu; return OK; }
nvmlReturn_t nvmlDeviceGetPowerManagementLimit(nvmlDevice_t device, uint *out) { QUERY; *out = 700000; return OK; }
nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, uint *out) { QUERY; *out = 5; return OK; }
nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, uint *out) { QUERY; *out = 16; return OK; }
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *out, int *minor) { QUERY; *out = 9, *minor = 0; return OK; }
nvmlReturn_t nvmlDeviceGetPersistenceMode(nvmlDevice_t device, nvmlEnableState_t *out) { QUERY; *out = NVML_FEATURE_ENABLED; return OK; }
nvmlReturn_t nvmlDeviceGetDisplayMode(nvmlDevice_t device, nvmlEnableState_t *out) { QUERY; *out = NVML_FEATURE_DISABLED; return OK; }
nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t *out) { QUERY; *out = number(gpu, "compute_mode"); return OK; }

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t kind, uint *out) {
  QUERY;
  *out = kind == NVML_CLOCK_MEM ? 2619 : 1980;
  return kind < NVML_CLOCK_COUNT ? OK : BAD_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetBAR1MemoryInfo(nvmlDevice_t device, nvmlBAR1Memory_t *out) {
  QUERY;
  *out = (nvmlBAR1Memory_t){.bar1Total = 131072 * MIB, .bar1Free = 131072 * MIB};
  return OK;
}

// Topology.

static nvmlReturn_t pci(int gpu, nvmlPciInfo_t *out) { *out = (nvmlPciInfo_t){.bus = 0x10 + (uint)gpu}; return OK; }
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *out) { QUERY; return pci(gpu, out); }

static nvmlReturn_t mask(int gpu, const char *key, uint words, unsigned long *out) {
  char value[LINE];
  int n = 0;
  if (!words) return BAD_ARGUMENT;
  for (; nth(gpu, key, n, value); n++) {
    uint bit = (uint)atoi(value);
    if (bit / 64 < words) out[bit / 64] |= 1UL << bit % 64;
  }
  return n ? OK : UNSUPPORTED;
}

nvmlReturn_t nvmlDeviceGetCpuAffinity(nvmlDevice_t device, uint words, unsigned long *out) { QUERY; return mask(gpu, "cpu", words, out); }

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, uint words, unsigned long *out, nvmlAffinityScope_t scope) {
  QUERY;
  return scope <= NVML_AFFINITY_SCOPE_SOCKET ? mask(gpu, "numa", words, out) : BAD_ARGUMENT;
}

#if HAS_NUMA_NODE_ID
nvmlReturn_t nvmlDeviceGetNumaNodeId(nvmlDevice_t device, uint *out) { QUERY; *out = 2; return number(gpu, "is_numa_node") ? OK : UNSUPPORTED; }
#endif

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t peer, nvmlGpuTopologyLevel_t *out) {
  QUERY;
  *out = number(gpu, "numa") == number(index_of(peer), "numa") ? NVML_TOPOLOGY_HOSTBRIDGE : NVML_TOPOLOGY_SYSTEM;
  return failure(index_of(peer), __func__);
}

// QUERY for one NVLink. It declares peer, the text of the link's other end.
#define QUERY_LINK                                                   \
  QUERY;                                                             \
  char peer[LINE];                                                   \
  if (!nth(gpu, "nvlink", 0, peer)) return UNSUPPORTED;              \
  if (!nth(gpu, "nvlink", (int)link, peer)) return BAD_ARGUMENT

// Links to a switch are down until Fabric Manager has trained them.
nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, uint link, nvmlEnableState_t *out) {
  QUERY_LINK;
  long long fabric = number(gpu, "fabric_state");
  int waiting = fabric == NVML_GPU_FABRIC_STATE_NOT_STARTED || fabric == NVML_GPU_FABRIC_STATE_IN_PROGRESS;
  *out = atoi(peer) == TO_SWITCH && waiting ? NVML_FEATURE_DISABLED : NVML_FEATURE_ENABLED;
  return OK;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, uint link, nvmlIntNvLinkDeviceType_t *out) {
  QUERY_LINK;
  *out = atoi(peer) == TO_SWITCH ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU;
  return OK;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, uint link, nvmlPciInfo_t *out) { QUERY_LINK; return pci(atoi(peer), out); }

// The fabric of NVSwitches.

// Sets the fields that every version of the struct has.
#define FILL_FABRIC(info)                                                                                  \
  char cluster[LINE];                                                                                      \
  if (!nth(gpu, "fabric_cluster", 0, cluster)) return UNSUPPORTED;                                         \
  for (int i = 0; i < NVML_GPU_FABRIC_UUID_LEN; i++) sscanf(cluster + 2 * i, "%2hhx", (info)->clusterUuid + i); \
  (info)->state = (nvmlGpuFabricState_t)number(gpu, "fabric_state");                                       \
  (info)->status = (nvmlReturn_t)number(gpu, "fabric_status");                                             \
  (info)->cliqueId = (uint)number(gpu, "fabric_clique")

#if HAS_FABRIC
nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *out) { QUERY; FILL_FABRIC(out); return OK; }
#endif

#if HAS_FABRIC_V2
// The struct of version 2 is the start of that of version 3.
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *out) {
  QUERY;
  int v3 = HAS_FABRIC_V3 && out->version == nvmlGpuFabricInfo_v3;
  if (!v3 && out->version != nvmlGpuFabricInfo_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  FILL_FABRIC(out);
  out->healthMask = 0;
  if (v3) out->healthSummary = (unsigned char)number(gpu, "fabric_health");
  return OK;
}
#endif

// Processes and memory.

static int alive(uint pid) {
  char path[LINE], state = 'Z';
  snprintf(path, sizeof path, "/proc/%u/stat", pid);
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  if (fscanf(file, "%*d (%*[^)]) %c", &state) != 1) state = 'R';
  fclose(file);
  return state != 'Z';
}

typedef struct { nvmlProcessInfo_t *out; uint room, count; u64 bytes; } listing;

static void add(listing *list, uint pid, u64 mib) {
  if (!alive(pid)) return;
  if (list->count < list->room) list->out[list->count] = (nvmlProcessInfo_t){pid, mib * MIB, ~0U, ~0U};
  list->count++, list->bytes += mib * MIB;
}

// A process in another PID namespace locks its claim, and the kernel then gives its PID in ours.
static uint claimant(FILE *file, const char *name) {
  struct flock lock = {.l_type = F_WRLCK};
  return (uint)(fcntl(fileno(file), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : atoi(name));
}

// Adds the processes that announced themselves with a file claims/PID of lines "UUID MIB".
static void add_claims(int gpu, listing *list) {
  char uuid[LINE] = "", claimed[LINE], path[sizeof STATE_DIR + 2 * LINE];
  u64 mib;
  nth(gpu, "uuid", 0, uuid);
  DIR *dir = opendir(STATE_DIR "/claims");
  for (struct dirent *entry; dir && (entry = readdir(dir));) {
    snprintf(path, sizeof path, STATE_DIR "/claims/%s", entry->d_name);
    FILE *file = entry->d_name[0] != '.' ? fopen(path, "re") : NULL;
    while (file && fscanf(file, "%255s %llu", claimed, &mib) == 2)
      if (!strcmp(claimed, uuid)) add(list, claimant(file, entry->d_name), mib);
    if (file) fclose(file);
  }
  if (dir) closedir(dir);
}

static listing collect(int gpu, const char *kind, nvmlProcessInfo_t *out, uint room) {
  listing list = {out, room, 0, 0};
  char value[LINE];
  uint pid;
  u64 mib;
  for (int n = 0; nth(gpu, kind, n, value); n++)
    if (sscanf(value, "%u %llu", &pid, &mib) == 2) add(&list, pid, mib);
  if (!strcmp(kind, "compute")) add_claims(gpu, &list);
  return list;
}

static nvmlReturn_t processes(int gpu, const char *kind, uint *count, nvmlProcessInfo_t *out) {
  if (!count || (*count && !out)) return BAD_ARGUMENT;
  uint room = *count;
  *count = collect(gpu, kind, out, room).count;
  return *count > room ? TOO_SMALL : OK;
}

#define PROCESS_LIST(function, kind) \
  nvmlReturn_t function(nvmlDevice_t device, uint *count, nvmlProcessInfo_t *out) { ENTER; return processes(gpu, kind, count, out); }

PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses_v2, "compute")
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses_v2, "graphics")
PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses_v2, "mps")
#if HAS_PROCESSES_V3
PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses_v3, "compute")
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses_v3, "graphics")
PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses_v3, "mps")
#endif

static u64 used(int gpu) {
  return collect(gpu, "compute", NULL, 0).bytes + collect(gpu, "graphics", NULL, 0).bytes +
         collect(gpu, "mps", NULL, 0).bytes + (u64)number(gpu, "unlisted") * MIB;
}

// A driver with the second version counts its reserve as used here. An older one leaves it out of the total.
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *out) {
  QUERY;
  u64 reserved = (u64)number(gpu, "reserved") * MIB;
  out->total = (u64)number(gpu, "memory") * MIB - (HAS_MEMORY_V2 ? 0 : reserved);
  out->used = used(gpu) + (HAS_MEMORY_V2 ? reserved : 0);
  out->free = out->total - out->used;
  return (nvmlReturn_t)number(gpu, "memory_error");
}

#if HAS_MEMORY_V2
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out) {
  QUERY;
  if (out->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  out->total = (u64)number(gpu, "memory") * MIB, out->reserved = (u64)number(gpu, "reserved") * MIB, out->used = used(gpu);
  out->free = out->total - out->reserved - out->used;
  return (nvmlReturn_t)number(gpu, "memory_error");
}
#endif

// Load and health.

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, uint *out) { QUERY; *out = 41; return OK; }
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, uint *out) { QUERY; *out = 72000; return OK; }
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, uint *out, uint *pending) { QUERY; *out = *pending = (uint)number(gpu, "mig"); return OK; }

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *out) {
  QUERY;
  out->gpu = (uint)number(gpu, "utilization"), out->memory = out->gpu / 2;
  return number(gpu, "mig") ? UNSUPPORTED : OK;
}

// As real drivers do, it asks for room for its whole buffer, even if it then has no sample. As some do, it leaves the
// count at that size, with the rest of the entries empty.
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *out, uint *count, u64 after) {
  enum { BUFFER = 100 };
  ENTER;
  if (!count) return BAD_ARGUMENT;
  if (number(gpu, "mig")) return UNSUPPORTED;
  if (!out || *count < BUFFER) return *count = BUFFER, TOO_SMALL;
  struct timeval time;
  gettimeofday(&time, NULL);
  u64 now = (u64)time.tv_sec * 1000000 + (u64)time.tv_usec;
  memset(out, 0, BUFFER * sizeof *out);
  char value[LINE];
  int n = 0;
  for (; now > after && n < BUFFER && nth(gpu, "sample", n, value); n++) {
    sscanf(value, "%u %u %u", &out[n].pid, &out[n].smUtil, &out[n].decUtil);
    out[n].timeStamp = now;
  }
  *count = BUFFER;
  return n ? OK : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind, nvmlEccCounterType_t since, u64 *out) {
  QUERY;
  *out = kind == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && since == NVML_VOLATILE_ECC ? (u64)number(gpu, "ecc") : 77;
  return OK;
}

// A GPU remaps rows, from Ampere on, or else retires pages.
nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, uint *corrected, uint *uncorrected, uint *pending, uint *failed) {
  ENTER;
  if (!corrected || !uncorrected || !pending || !failed) return BAD_ARGUMENT;
  if (number(gpu, "mig") || number(gpu, "retires_pages")) return UNSUPPORTED;
  *corrected = 0, *uncorrected = *pending = (uint)number(gpu, "repair_pending"), *failed = (uint)number(gpu, "remap_failed");
  return OK;
}

nvmlReturn_t nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device, nvmlEnableState_t *out) {
  QUERY;
  *out = number(gpu, "repair_pending") ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED;
  return number(gpu, "retires_pages") ? OK : UNSUPPORTED;
}

// The call succeeds though a field fails, and the value of such a field is undefined.
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *out) {
  QUERY;
  for (nvmlFieldValue_t *field = out; field < out + count; field++) {
    int known = HAS_RECOVERY_ACTION && field->fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION;
    field->nvmlReturn = known ? (nvmlReturn_t)number(gpu, "recovery_error") : UNSUPPORTED;
    field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    field->value.ullVal = ~0ULL;
    if (field->nvmlReturn == OK) field->value.uiVal = (uint)number(gpu, "recovery");
  }
  return OK;
}

// Events. As in NVML, a set gets only the XIDs that come after its registration.

struct nvmlEventSet_st { pthread_mutex_t lock; int watched[MOST_GPUS], next[MOST_GPUS]; };

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out) {
  QUERY_MACHINE;
  out->handle = calloc(1, sizeof *out->handle);
  return out->handle && !pthread_mutex_init(&out->handle->lock, NULL) ? OK : NVML_ERROR_UNKNOWN;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t events) { free(events.handle); return OK; }

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, u64 types, nvmlEventSet_t events) {
  ENTER;
  struct nvmlEventSet_st *set = events.handle;
  char value[LINE];
  if (!set) return BAD_ARGUMENT;
  if (types != nvmlEventTypeXidCriticalError) return UNSUPPORTED;
  pthread_mutex_lock(&set->lock);
  while (!set->watched[gpu] && nth(gpu, "xid", set->next[gpu], value)) set->next[gpu]++;
  set->watched[gpu] = 1;
  pthread_mutex_unlock(&set->lock);
  return OK;
}

static int take(struct nvmlEventSet_st *set, nvmlEventData_t *out) {
  char value[LINE];
  int found = 0;
  pthread_mutex_lock(&set->lock);
  for (int gpu = 0; gpu < MOST_GPUS && !found; gpu++) {
    if (!set->watched[gpu] || !nth(gpu, "xid", set->next[gpu], value)) continue;
    set->next[gpu]++, found = 1;
    *out = (nvmlEventData_t){handle_of(gpu), nvmlEventTypeXidCriticalError, (u64)atoll(value), ~0U, ~0U};
  }
  pthread_mutex_unlock(&set->lock);
  return found;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t events, nvmlEventData_t *out, uint timeout_ms) {
  QUERY_MACHINE;
  if (!events.handle) return BAD_ARGUMENT;
  for (uint waited = 0; !take(events.handle, out); waited += 50) {
    if (waited >= timeout_ms) return NVML_ERROR_TIMEOUT;
    usleep(50000);
  }
  return OK;
}
