/* Stands in for libnvidia-ml.so.1 under the real nvidia-ml-py. Card N is described by the variable
 * FAKE_CARD_N: "name watts has_counter pid load_percent". A counter ticks every 100 ms.
 * Like an old driver, it lacks the call that lists graphics processes. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { OK = 0, NOT_SUPPORTED = 3, TOO_SMALL = 7 };
typedef struct { char name[32]; unsigned watts, has_counter, pid, load; } Card;

static const char *describe(long handle) {
    char variable[32];
    snprintf(variable, sizeof variable, "FAKE_CARD_%ld", handle - 1);
    return getenv(variable);
}

static Card card(long handle) {
    Card c;
    sscanf(describe(handle), "%31s %u %u %u %u", c.name, &c.watts, &c.has_counter, &c.pid, &c.load);
    return c;
}

int nvmlInitWithFlags(unsigned flags) { return OK; }
int nvmlShutdown(void) { return OK; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    for (*count = 0; describe(*count + 1); ++*count) {}
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle) {
    *handle = index + 1;
    return OK;
}

int nvmlDeviceGetName(long handle, char *name, unsigned size) {
    snprintf(name, size, "%s", card(handle).name);
    return OK;
}

int nvmlDeviceGetUUID(long handle, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-%lda5c-77", handle - 1);
    return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long handle, unsigned *count, unsigned *first_pid) {
    *count = card(handle).pid != 0;
    if (*count == 0) return OK;
    if (!first_pid) return TOO_SMALL;
    *first_pid = card(handle).pid;
    return OK;
}

int nvmlDeviceGetUtilizationRates(long handle, unsigned *gpu_percent) {
    *gpu_percent = card(handle).load;
    return OK;
}

int nvmlDeviceGetPowerUsage(long handle, unsigned *milliwatts) {
    *milliwatts = card(handle).watts * 1000;
    return *milliwatts ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetTotalEnergyConsumption(long handle, unsigned long long *millijoules) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *millijoules = (now.tv_sec * 10ULL + now.tv_nsec / 100000000) * 100 * card(handle).watts;
    return card(handle).has_counter ? OK : NOT_SUPPORTED;
}
