/* The modelled machine's network ports, as the operating system shows them. */
#ifndef SIM_MODEL_OS_PORTS_H
#define SIM_MODEL_OS_PORTS_H

#include "sim/model/world.h"

/* The storage card is on the first socket, behind no switch. */
#define SIM_STORAGE_BUS 0x03U
#define SIM_STORAGE_PORTS 2

/* The PCI bus of a GPU's port: ports take the buses of a switch just before its GPUs. */
static inline unsigned sim_port_bus(int gpu)
{
    return sim_world->gpus[gpu].pci.bus - (unsigned)sim_world->machine.gpus_per_switch;
}

/* Under the lock, writes a port's sysfs file and returns its length; -1 for any other path. */
int sim_write_port_file(const char *path, char *text);

#endif
