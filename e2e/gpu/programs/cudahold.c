// Usage: cudahold PERCENT SECONDS
// Prints the GPUs that CUDA shows it, takes a percentage of its share of the first, and holds that for a time.
// It loads libcuda.so.1 at run time, so building it needs no CUDA toolkit.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { OUT_OF_MEMORY = 2, PROCESSOR_COUNT = 16 };

static void *cuda;

static void *find(const char *name) {
  void *function = cuda ? dlsym(cuda, name) : NULL;
  if (!function) fprintf(stderr, "cudahold: %s\n", dlerror()), exit(1);
  return function;
}

static void check(const char *name, int result) {
  if (result) fprintf(stderr, "cudahold: %s returned %d\n", name, result), exit(1);
}

#define TRY(name, signature, ...) ((int(*) signature)find(name))(__VA_ARGS__)
#define MUST(name, ...) check(name, TRY(name, __VA_ARGS__))

static int device_at(int ordinal) {
  int device;
  MUST("cuDeviceGet", (int *, int), &device, ordinal);
  return device;
}

static void print_gpu(int device) {
  unsigned char uuid[16];
  MUST("cuDeviceGetUuid", (unsigned char *, int), uuid, device);
  printf("sees GPU");
  for (int i = 0; i < 16; i++) printf("%s%02x", i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
  printf("\n");
}

static void take(size_t bytes) {
  unsigned long long address;
  int result = TRY("cuMemAlloc_v2", (unsigned long long *, size_t), &address, bytes);
  if (result == OUT_OF_MEMORY) {
    printf("memory refused\n");
    return;
  }
  check("cuMemAlloc_v2", result);
  MUST("cuMemsetD8_v2", (unsigned long long, unsigned char, size_t), address, 1, bytes);
  MUST("cuCtxSynchronize", (void));
  printf("memory held\n");
}

static const char *variable(const char *name) { return getenv(name) ? getenv(name) : ""; }

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  setlinebuf(stdout);
  cuda = dlopen("libcuda.so.1", RTLD_NOW);
  int count, processors;
  void *context;
  size_t available, total, share_mib = (size_t)atoll(variable("CARAVAN_GPU_MEMORY_MIB"));
  printf("ids %s\nbooked %s\nshare %zu\n", variable("CUDA_VISIBLE_DEVICES"), variable("NVIDIA_VISIBLE_DEVICES"), share_mib);
  MUST("cuInit", (unsigned), 0);
  MUST("cuDeviceGetCount", (int *), &count);
  for (int i = 0; i < count; i++) print_gpu(device_at(i));
  MUST("cuDevicePrimaryCtxRetain", (void **, int), &context, device_at(0));
  MUST("cuCtxSetCurrent", (void *), context);
  MUST("cuDeviceGetAttribute", (int *, int, int), &processors, PROCESSOR_COUNT, device_at(0));
  printf("processors %d\n", processors);
  MUST("cuMemGetInfo_v2", (size_t *, size_t *), &available, &total);
  printf("total %zu\n", total >> 20);
  take((share_mib << 20) / 100 * (size_t)atoll(argv[1]));
  printf("done\n");
  sleep((unsigned)atoi(argv[2]));
}
