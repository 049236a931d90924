/* What the files of the modelled NVML share. */
#ifndef SIM_MODEL_MONITOR_H
#define SIM_MODEL_MONITOR_H

#include "model/units.h"
#include "sim/model/world.h"

#include <nvml.h>

/* The body of a query about a device. `answer` is evaluated under the lock, with the GPU's number
 * in `gpu`, unless the query is refused. */
#define SIM_NVML_QUERY(device, answer)                   \
    int gpu;                                             \
    nvmlReturn_t refusal = sim_nvml_enter(device, &gpu); \
    return sim_nvml_leave(refusal ? refusal : (answer))
nvmlReturn_t sim_nvml_enter(nvmlDevice_t device, int *gpu);
nvmlReturn_t sim_nvml_leave(nvmlReturn_t result);

nvmlReturn_t sim_nvml_answer(unsigned *to, int value);
nvmlReturn_t sim_nvml_pci(sim_pci pci, nvmlPciInfo_t *info);
nvmlReturn_t sim_nvml_text(char *to, unsigned size, const char *text);
/* Takes the lock for a query about no device; end it with sim_nvml_leave(). */
nvmlReturn_t sim_nvml_enter_system(void);
/* Whether the GPU has this fault by now. */
bool sim_nvml_has(sim_fault_kind kind, int gpu);
/* The driver's branch, P2PSIM_DRIVER. An older one lacks some functions and fields. */
int sim_nvml_driver(void);
/* The errors that traffic has caused on the GPU's NVLinks or, if it has none, on its PCIe link. */
int sim_nvml_errors(int gpu, bool of_nvlink);
/* nvmlDeviceGetFieldValues() for one field. Each answers NOT_SUPPORTED for the other's. */
nvmlReturn_t sim_nvml_nvlink_field(int gpu, unsigned id, unsigned link, unsigned *value);
nvmlReturn_t sim_nvml_health_field(int gpu, unsigned id, unsigned *value);
/* Whether the GPUs are still joining the fabric, and their links still training. */
bool sim_nvml_is_registering(void);

typedef struct sim_nvml_symbol {
    const char *name;
    void *address;
    int since; /* the first driver branch that has it */
} sim_nvml_symbol;

/* These lists end with a NULL name. */
extern const sim_nvml_symbol sim_nvlink_symbols[], sim_health_symbols[];

#endif
