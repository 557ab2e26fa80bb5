// The start of a stand-in for libnvidia-ml.so.1, which nvml.c and limits.c follow in one unit. It is
// compiled against NVIDIA's own nvml.h, so its signatures and layouts are the real ones.
//
// Each call reads the file STATE_DIR/state, whose lines are "GPU-INDEX KEY VALUE" (index -1 for the
// machine), so that a test can steer it at any time. DRIVER_MAJOR is the driver that it imitates.
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

typedef unsigned int uint;
typedef unsigned long long u64;

#define OK NVML_SUCCESS
#define BAD_ARGUMENT NVML_ERROR_INVALID_ARGUMENT
#define UNSUPPORTED NVML_ERROR_NOT_SUPPORTED
#define TOO_SMALL NVML_ERROR_INSUFFICIENT_SIZE
#define LOST NVML_ERROR_GPU_IS_LOST
#define MIB (1ULL << 20)
enum { MOST_GPUS = 64, LINE = 256, TO_SWITCH = -1 };

// users counts the calls of nvmlInit_v2 that no nvmlShutdown has followed.
static atomic_int users;

static char handles[MOST_GPUS];
static nvmlDevice_t handle_of(int gpu) { return (nvmlDevice_t){(void *)(handles + gpu)}; }

// Returns -1 for a handle that the library didn't give out.
static int index_of(nvmlDevice_t device) {
  size_t offset = (size_t)device.handle - (size_t)handles;
  return offset < MOST_GPUS ? (int)offset : -1;
}

// Copies the value of the nth line with this GPU and key to out. Returns whether there is one.
static int nth(int gpu, const char *key, int n, char *out) {
  FILE *file = fopen(STATE_DIR "/state", "re");
  char line[LINE], start[LINE];
  int found = 0, length = snprintf(start, sizeof start, "%d %s ", gpu, key);
  while (file && !found && fgets(line, sizeof line, file)) {
    if (!strncmp(line, start, (size_t)length) && n-- == 0) {
      line[strcspn(line, "\n")] = 0;
      strcpy(out, line + length);
      found = 1;
    }
  }
  if (file) fclose(file);
  return found;
}

static long long number(int gpu, const char *key) {
  char value[LINE];
  return nth(gpu, key, 0, value) ? atoll(value) : 0;
}

static nvmlReturn_t text(int gpu, const char *key, char *out, uint size) {
  char value[LINE];
  if (!nth(gpu, key, 0, value)) return UNSUPPORTED;
  return (uint)snprintf(out, size, "%s", value) < size ? OK : TOO_SMALL;
}

// Returns what a function must fail with on a GPU before it looks at its other arguments, or OK.
static nvmlReturn_t failure(int gpu, const char *function) {
  if (!users) return NVML_ERROR_UNINITIALIZED;
  if (gpu < 0) return BAD_ARGUMENT;
  while (number(gpu, "hang")) usleep(20000);
  if (gpu >= number(-1, "count")) return LOST;
  long long error = number(gpu, "error");
  return (nvmlReturn_t)(error ? error : number(gpu, function));
}

// Starts every function that takes a device, and declares gpu, its index.
#define ENTER                                  \
  int gpu = index_of(device);                  \
  nvmlReturn_t error = failure(gpu, __func__); \
  if (error) return error

// ENTER for a function whose result goes to out.
#define QUERY \
  ENTER;      \
  if (!out) return BAD_ARGUMENT
