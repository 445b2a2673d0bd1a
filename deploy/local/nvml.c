/* A stand-in for libnvidia-ml.so.1, with just the calls that the agent makes.
 *
 * It answers from the files under $STAND_IN_GPUS: `count`, and a folder for each GPU (`0`) and slice (`0.1`).
 * A missing file is "not supported". A file `error` has the code that every call gives, and `hang` blocks them. */

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { OK = 0, UNINITIALIZED = 1, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7 };
typedef unsigned long long u64;
/* 1 + the GPU's index + 100 * (1 + the slice's), or 0 for the driver. */
typedef long handle;

/* The driver's `loads` when it was initialised. A reload makes that stale. */
static long loaded = -1;

static int text(handle device, const char *name, char *out, size_t size) {
    char path[4096], folder[32] = ".";
    if (device >= 100) snprintf(folder, sizeof folder, "%ld.%ld", device % 100 - 1, device / 100 - 1);
    else if (device) snprintf(folder, sizeof folder, "%ld", device - 1);
    snprintf(path, sizeof path, "%s/%s/%s", getenv("STAND_IN_GPUS"), folder, name);
    FILE *file = fopen(path, "r");
    if (!file) return NOT_SUPPORTED;
    out[fread(out, 1, size - 1, file)] = 0;
    fclose(file);
    return OK;
}

static long long number(handle device, const char *name, long long otherwise) {
    char digits[64];
    return text(device, name, digits, sizeof digits) ? otherwise : atoll(digits);
}

static int health(handle device) {
    while (device && number(device, "hang", 0)) usleep(10000);
    if (loaded != number(0, "loads", 0)) return UNINITIALIZED;
    return number(device, "error", OK);
}

#define CHECK(device) { int status = health(device); if (status) return status; }
#define GIVE(target, name) { long long found = number(device, name, -1); if (found < 0) return NOT_SUPPORTED; target = found; }
#define GETTER(function, type, name) int function(handle device, type *out) { CHECK(device) GIVE(*out, name) return OK; }

int nvmlInitWithFlags(unsigned flags) {
    int error = number(0, "error", OK);
    if (!error) loaded = number(0, "loads", 0);
    return error;
}
int nvmlShutdown(void) { loaded = -1; return OK; }
const char *nvmlErrorString(int code) { return "a stand-in's error"; }
int nvmlDeviceGetCount_v2(unsigned *out) { CHECK(0) *out = number(0, "count", 0); return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *out) { *out = index + 1; return health(*out); }
int nvmlDeviceGetUUID(handle device, char *out, unsigned size) { CHECK(device) return text(device, "uuid", out, size); }
int nvmlDeviceGetName(handle device, char *out, unsigned size) { CHECK(device) return text(device, "name", out, size); }
GETTER(nvmlDeviceGetMinorNumber, unsigned, "minor")
GETTER(nvmlDeviceGetPowerUsage, unsigned, "milliwatts")
GETTER(nvmlDeviceGetTotalEnergyConsumption, u64, "millijoules")
GETTER(nvmlDeviceGetUtilizationRates, unsigned, "busy")
GETTER(nvmlDeviceGetMaxMigDeviceCount, unsigned, "slices")
GETTER(nvmlDeviceGetGpuInstanceId, unsigned, "instance")

int nvmlDeviceGetMigMode(handle device, unsigned *now, unsigned *next) {
    CHECK(device) GIVE(*now, "slices")
    *now = *next = 1;
    return OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(handle device, unsigned index, handle *out) {
    *out = device + 100 * (index + 1);
    return number(*out, "instance", -1) < 0 ? NOT_FOUND : OK;
}

struct memory { unsigned version; u64 total, reserved, free, used; };

int nvmlDeviceGetMemoryInfo_v2(handle device, struct memory *out) {
    CHECK(device) GIVE(out->total, "total") GIVE(out->used, "used")
    return OK;
}

struct process { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; };

int nvmlDeviceGetComputeRunningProcesses_v3(handle device, unsigned *count, struct process *out) {
    char pids[1024] = "", *rest = pids;
    unsigned room = *count;
    CHECK(device)
    text(device, "pids", pids, sizeof pids);
    *count = 0;
    for (long pid; (pid = strtol(rest, &rest, 10)); ++*count)
        if (*count < room) out[*count] = (struct process){pid, -1, 0, 0};
    return *count > room ? TOO_SMALL : OK;
}

struct sample { u64 microseconds; union { unsigned value; double wide; }; };

/* `samples` has two busy percentages, which are taken to be new at each call. */
int nvmlDeviceGetSamples(handle device, int kind, u64 since, int *type, unsigned *count, struct sample *out) {
    char values[64], *rest = values;
    CHECK(device)
    if (text(device, "samples", values, sizeof values)) return NOT_SUPPORTED;
    *type = 1, *count = 2;
    for (int at = 0; out && at < 2; at++) out[at] = (struct sample){since + at + 1, {strtol(rest, &rest, 10)}};
    return OK;
}

/* A sample of the activity counters is just its device. `activity1` and so on have each counter's value. */
int nvmlGpmSampleAlloc(handle **out) { *out = malloc(sizeof(handle)); return OK; }
int nvmlGpmSampleFree(handle *sample) { free(sample); return OK; }
int nvmlGpmSampleGet(handle device, handle *sample) {
    *sample = device;
    return number(device, "activity1", -1) < 0 ? NOT_SUPPORTED : OK;
}
int nvmlGpmMigSampleGet(handle device, unsigned instance, handle *sample) {
    for (handle slice = device + 100; slice < device + 800; slice += 100)
        if (number(slice, "instance", -1) == instance) return nvmlGpmSampleGet(slice, sample);
    return NOT_FOUND;
}

struct metric { unsigned id; int status; double value; char *names[3]; };
struct question { unsigned version, count; handle *first, *second; struct metric metrics[]; };

int nvmlGpmMetricsGet(struct question *asked) {
    for (struct metric *each = asked->metrics; each < asked->metrics + asked->count; each++) {
        char name[32];
        snprintf(name, sizeof name, "activity%u", each->id);
        each->value = number(*asked->second, name, -1);
        each->status = each->value < 0 ? NOT_SUPPORTED : OK;
    }
    return OK;
}
