/* What the rest of the model may ask of the modelled operating system. */
#ifndef SIM_MODEL_OS_H
#define SIM_MODEL_OS_H

/* The NUMA node, by OS index, of the CPUs that the calling thread is bound to; P2P_UNKNOWN if it
 * was never bound or they span several nodes. */
int sim_thread_numa_node(void);

#endif
