/* Stands in for libcuda and libamdhip64, in host memory. The last device has the fault that is named in
 * STAND_IN_FAULT, or in the file fault-NODE: ecc, wrong, idle, hang, init or stub. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int current, has_context;
static int devices(void) { return getenv("STAND_IN_DEVICES") ? atoi(getenv("STAND_IN_DEVICES")) : 1; }

static int has(const char *fault) {
  char name[300], found[16] = "";
  snprintf(name, sizeof name, "fault-%s", getenv("SLURMD_NODENAME") ? getenv("SLURMD_NODENAME") : "");
  FILE *file = fopen(name, "r");
  if (file && fscanf(file, "%15s", found) >= 0) fclose(file);
  return !strcmp(fault, getenv("STAND_IN_FAULT") ? getenv("STAND_IN_FAULT") : found);
}
static int here(const char *fault) { return current == devices() - 1 && has(fault); }

static int synchronize(void) {
  while (here("hang")) sleep(1);
  return here("ecc") ? 214 : 0;
}
static int copy_back(void *host, void *device, size_t size) {
  memcpy(host, device, size);
  if (here("wrong")) ((char *)host)[size - 1] ^= 1;
  return 0;
}

int cuInit(unsigned flags) { return has("stub") ? 34 : has("init") ? 999 : devices() ? 0 : 100; }
int cuGetErrorName(int code, const char **name) { *name = code == 214 ? "CUDA_ERROR_ECC_UNCORRECTABLE" : "CUDA_ERROR_OTHER"; return 0; }
int cuDeviceGetCount(int *count) { *count = devices(); return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuCtxCreate_v2(void **context, unsigned flags, int device) { current = device; has_context = 1; return 0; }
int cuCtxDestroy_v2(void *context) { has_context = 0; return 0; }
int cuMemAlloc_v2(void **memory, size_t size) { *memory = calloc(1, size); return has_context ? 0 : 201; }
int cuMemcpyHtoD_v2(void *device, void *host, size_t size) { memcpy(device, host, size); return 0; }
int cuMemcpyDtoH_v2(void *host, void *device, size_t size) { return copy_back(host, device, size); }
int cuModuleLoadData(void **module, const char *ptx) { *module = strdup(ptx); return 0; }
int cuModuleGetFunction(void **kernel, void *module, const char *name) { return strstr(module, name) ? 0 : 500; }
int cuCtxSynchronize(void) { return synchronize(); }
int cuLaunchKernel(void *kernel, unsigned blocks, unsigned gy, unsigned gz, unsigned threads, unsigned by, unsigned bz,
                   unsigned shared, void *stream, void **parameters, void **extra) {
  uint32_t *data = *(uint32_t **)parameters[0], factor = *(uint32_t *)parameters[1];
  if (!here("idle"))
    for (uint32_t i = 0; i < blocks * threads; i++) data[i] = data[i] * factor + i;
  return 0;
}

const char *hipGetErrorName(int code) { return code == 214 ? "hipErrorECCNotCorrectable" : "hipErrorOther"; }
int hipGetDeviceCount(int *count) { *count = devices(); return has("init") ? 999 : 0; }
int hipSetDevice(int index) { current = index; return 0; }
int hipMalloc(void **memory, size_t size) { *memory = calloc(1, size); return 0; }
int hipFree(void *memory) { free(memory); return 0; }
int hipDeviceSynchronize(void) { return synchronize(); }
int hipMemcpyDtoH(void *host, void *device, size_t size) { return copy_back(host, device, size); }
int hipMemsetD32(uint32_t *memory, uint32_t value, size_t count) {
  if (!here("idle"))
    for (size_t i = 0; i < count; i++) memory[i] = value;
  return 0;
}
