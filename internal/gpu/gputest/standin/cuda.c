// A stand-in for the few functions of libcuda.so.1 that the tests call. It has the GPUs of the stand-in
// for NVML, which shows the memory that a process takes. It obeys the hard limits set there, and under
// the stand-in for MPS those of MPS.
#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101, UNKNOWN = 999 };
enum { MOST_GPUS = 64, LINE = 256, PATH = 4096, PROCESSORS = 132, CONTEXT_MIB = 300 };

typedef struct { char uuid[LINE]; size_t usable_mib; } gpu;

static gpu visible[MOST_GPUS];
static int count, current;
static size_t taken_mib[MOST_GPUS];

// Returns a variable of MPS, or NULL unless the daemon can be reached.
static const char *mps(const char *variable) {
  char path[PATH];
  const char *dir = getenv("CUDA_MPS_PIPE_DIRECTORY");
  snprintf(path, sizeof path, "%s/control", dir ? dir : "");
  return dir && access(path, F_OK) == 0 ? getenv(variable) : NULL;
}

// Lists the GPUs that the process can open, in CUDA's order. Where /dev has no nodes of NVIDIA's, that
// is all of them. CUDA's default order is the fastest first, which here is the reverse of the bus's.
static int enumerate(gpu *out) {
  gpu all[MOST_GPUS] = {0};
  char key[LINE], value[LINE], node[LINE];
  int index, found = 0;
  FILE *file = fopen(STATE_DIR "/state", "re");
  while (file && fscanf(file, "%d %255s %255[^\n]", &index, key, value) == 3) {
    if (index < 0 || index >= MOST_GPUS) continue;
    if (!strcmp(key, "uuid")) strcpy(all[index].uuid, value);
    if (!strcmp(key, "memory")) all[index].usable_mib += (size_t)atoll(value);
    if (!strcmp(key, "reserved")) all[index].usable_mib -= (size_t)atoll(value);
  }
  if (file) fclose(file);
  const char *order = getenv("CUDA_DEVICE_ORDER");
  for (int i = 0; i < MOST_GPUS; i++) {
    index = order && !strcmp(order, "PCI_BUS_ID") ? i : MOST_GPUS - 1 - i;
    snprintf(node, sizeof node, "/dev/nvidia%d", index);
    if (all[index].uuid[0] && (access("/dev/nvidiactl", F_OK) != 0 || access(node, R_OK) == 0)) out[found++] = all[index];
  }
  return found;
}

// Returns the place among the GPUs of the one that a number or a UUID names, or -1.
static int find(const char *id, const gpu *gpus, int size) {
  if (isdigit(id[0])) return atoi(id) < size ? atoi(id) : -1;
  for (int i = 0; i < size; i++)
    if (!strcmp(id, gpus[i].uuid)) return i;
  return -1;
}

int cuInit(unsigned flags) {
  gpu openable[MOST_GPUS];
  const char *list = getenv("CUDA_VISIBLE_DEVICES");
  count = list ? 0 : enumerate(visible);
  int size = enumerate(openable), at;
  // The list ends at its first entry that names no GPU.
  for (char *id = strtok(strdup(list ? list : ""), ","); id && count < MOST_GPUS && (at = find(id, openable, size)) >= 0; id = strtok(NULL, ","))
    visible[count++] = openable[at];
  return count ? OK : NO_DEVICE;
}

int cuDeviceGetCount(int *out) { *out = count; return OK; }
int cuDeviceGet(int *out, int ordinal) { *out = ordinal; return ordinal < count ? OK : INVALID_DEVICE; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = NULL, current = device; return OK; }
int cuCtxSetCurrent(void *context) { return OK; }
int cuMemsetD8_v2(unsigned long long address, unsigned char value, size_t size) { return OK; }
int cuCtxSynchronize(void) { return OK; }

int cuDeviceGetUuid(unsigned char *out, int device) {
  const char *at = visible[device].uuid + strlen("GPU");
  for (int i = 0; i < 16; i++, at += 2) {
    if (*at == '-') at++;
    if (sscanf(at, "%2hhx", out + i) != 1) return UNKNOWN;
  }
  return OK;
}

int cuDeviceGetAttribute(int *out, int attribute, int device) {
  const char *percent = mps("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
  *out = percent ? PROCESSORS * atoi(percent) / 100 : PROCESSORS;
  return OK;
}

// Returns the memory that CUDA reports as the GPU's: the hard limit of the process's cgroup, if it has one.
static size_t total_mib(void) {
  char own[PATH] = "", line[PATH], uuid[LINE];
  unsigned long long soft, hard;
  size_t total = visible[current].usable_mib;
  FILE *file = fopen("/proc/self/cgroup", "re");
  while (file && fgets(line, sizeof line, file)) sscanf(line, "0::%4095[^\n]", own);
  if (file) fclose(file);
  file = fopen(STATE_DIR "/limits", "re");
  while (file && fscanf(file, "%255s %llu %llu %4095[^\n]", uuid, &soft, &hard, line) == 4) {
    int ours = strlen(own) > 1 && strlen(line) >= strlen(own) && !strcmp(line + strlen(line) - strlen(own), own);
    if (ours && !strcmp(uuid, visible[current].uuid) && hard >> 20 < visible[current].usable_mib) total = hard >> 20;
  }
  if (file) fclose(file);
  return total;
}

// Returns MPS's limit, or the most that there can be. As in the real one, an entry that names a GPU
// which the process can't see drops all limits. As in some versions of it, UUIDs are ignored.
static size_t mps_limit_mib(void) {
  const char *limits = mps("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT");
  size_t limit = (size_t)-1;
  for (char *entry = strtok(strdup(limits ? limits : ""), ","); entry; entry = strtok(NULL, ",")) {
    char *amount = strchr(entry, '=');
    if (amount) *amount++ = 0;
    int at = find(entry, visible, count);
    if (!amount || at < 0) return (size_t)-1;
    if (isdigit(entry[0]) && at == current) limit = (size_t)atoll(amount);
  }
  return limit;
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
  size_t used = taken_mib[current] + CONTEXT_MIB;
  *total = total_mib() << 20, *available = total_mib() > used ? *total - (used << 20) : 0;
  return OK;
}

int cuMemAlloc_v2(unsigned long long *out, size_t size) {
  size_t mib = size >> 20, sum = CONTEXT_MIB + taken_mib[current] + mib;
  if (sum > total_mib() || sum > mps_limit_mib()) return OUT_OF_MEMORY;

  char path[] = STATE_DIR "/claims/cuda-XXXXXX";
  int claim = mkstemp(path);
  struct flock lock = {.l_type = F_WRLCK};
  *out = 1, taken_mib[current] += mib;
  return claim >= 0 && fcntl(claim, F_SETLK, &lock) == 0 && dprintf(claim, "%s %zu\n", visible[current].uuid, sum) > 0 ? OK : UNKNOWN;
}
