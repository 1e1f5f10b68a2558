// A stand-in for libnvidia-ml.so.1, with as much of NVML as treadle-nvml calls.
//
// FAKE_NVML_CARDS has a letter for each card: i is idle, b is busy, d is denied to this container,
// and m is in MIG mode, with instances in the first and last of three slots. UUIDs are made of
// FAKE_NVML_NODE and the index. FAKE_NVML_FAULT is crash, hang or no-driver. With -DOLD_DRIVER,
// the library has no MIG and only the first version of each function.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SUCCESS, NOT_SUPPORTED = 3, NO_PERMISSION, NOT_FOUND = 6, TOO_SMALL, NOT_LOADED = 9 };
enum { MIG_SLOTS = 3, STRIDE = 8 };
#define MIB (1ULL << 20)

#ifdef OLD_DRIVER
#define VERSIONED(name, version) name
typedef struct { unsigned pid; uint64_t memory; } process;
#else
#define VERSIONED(name, version) name##_##version
typedef struct { unsigned pid; uint64_t memory; unsigned gpu_instance, compute_instance; } process;
#endif

// A handle points into this array: at a card, or behind it at one of its slots.
static char places[64 * STRIDE];
typedef const char *handle;

static const char *setting(const char *name) { return getenv(name) ? getenv(name) : ""; }
static int card_of(handle device) { return (int)(device - places) / STRIDE; }
static int slot_of(handle device) { return (int)(device - places) % STRIDE - 1; }
static char kind_of(handle device) { return setting("FAKE_NVML_CARDS")[card_of(device)]; }
static uint64_t used(handle device) { return kind_of(device) == 'b' ? 9000 * MIB : 0; }
static uint64_t total(handle device) { return (slot_of(device) < 0 ? 40960 : 5120) * MIB; }

int VERSIONED(nvmlInit, v2)(void) {
  const char *fault = setting("FAKE_NVML_FAULT");
  if (!strcmp(fault, "crash")) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise(SIGSEGV);
  }
  if (!strcmp(fault, "hang")) {
    FILE *note = fopen(setting("FAKE_NVML_PID_FILE"), "w");
    fprintf(note, "%d\n", getpid());
    fclose(note);
    for (;;) pause();
  }
  return strcmp(fault, "no-driver") ? SUCCESS : NOT_LOADED;
}

int nvmlShutdown(void) { return SUCCESS; }

const char *nvmlErrorString(int status) {
  return status == NOT_LOADED ? "Driver Not Loaded" : "Insufficient Permissions";
}

int VERSIONED(nvmlDeviceGetCount, v2)(unsigned *count) {
  *count = (unsigned)strlen(setting("FAKE_NVML_CARDS"));
  return SUCCESS;
}

int VERSIONED(nvmlDeviceGetHandleByIndex, v2)(unsigned index, handle *device) {
  *device = places + index * STRIDE;
  return kind_of(*device) == 'd' ? NO_PERMISSION : SUCCESS;
}

int nvmlDeviceGetUUID(handle device, char *text, unsigned size) {
  const char *node = setting("FAKE_NVML_NODE");
  if (slot_of(device) < 0) {
    snprintf(text, size, "GPU-%s-%d", node, card_of(device));
  } else {
    snprintf(text, size, "MIG-%s-%d-%d", node, card_of(device), slot_of(device));
  }
  return SUCCESS;
}

int nvmlDeviceGetName(handle device, char *text, unsigned size) {
  snprintf(text, size, "Fake A100%s", slot_of(device) < 0 ? "" : " MIG 1g.5gb");
  return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(handle device, unsigned rates[2]) {
  if (kind_of(device) == 'm') return NOT_SUPPORTED;
  rates[0] = kind_of(device) == 'b' ? 87 : 0;
  rates[1] = 5;  // of the memory bus
  return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(handle device, uint64_t memory[3]) {
  memory[0] = total(device);
  memory[2] = used(device) + 400 * MIB;  // with what the driver reserves
  memory[1] = memory[0] - memory[2];
  return SUCCESS;
}

int VERSIONED(nvmlDeviceGetComputeRunningProcesses, v3)(handle device, unsigned *count, process *list) {
  unsigned room = *count;
  *count = kind_of(device) == 'b' ? 2 : 0;
  if (room < *count) return TOO_SMALL;
  for (unsigned i = 0; i < *count; i++) list[i] = (process){.pid = 100 + i, .memory = used(device) / 2};
  return SUCCESS;
}

#ifndef OLD_DRIVER
typedef struct { unsigned version; uint64_t total, reserved, free, used; } memory_v2;

int nvmlDeviceGetMemoryInfo_v2(handle device, memory_v2 *memory) {
  memory->total = total(device);
  memory->reserved = 400 * MIB;
  memory->used = used(device);
  memory->free = memory->total - memory->reserved - memory->used;
  return SUCCESS;
}

int nvmlDeviceGetMigMode(handle device, unsigned *current, unsigned *pending) {
  *current = *pending = kind_of(device) == 'm';
  return kind_of(device) == 'b' ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(handle device, unsigned *count) {
  *count = kind_of(device) == 'm' ? MIG_SLOTS : 0;
  return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(handle device, unsigned slot, handle *instance) {
  *instance = device + 1 + slot;
  return slot == 1 ? NOT_FOUND : SUCCESS;
}
#endif
