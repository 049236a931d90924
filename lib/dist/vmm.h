/* Device memory and multicast objects through the driver's virtual memory API, which is the only
 * way to share them with other processes. Every call needs a current context. */
#ifndef P2P_DIST_VMM_H
#define P2P_DIST_VMM_H

#include "model/util.h"

/* As the driver numbers them; they are also bits of a mask. */
typedef enum p2p_handle_kind {
    P2P_HANDLE_NONE = 0,
    P2P_HANDLE_POSIX = 1, /* a file descriptor, within a host */
    P2P_HANDLE_FABRIC = 8 /* 64 bytes, within an NVLink clique */
} p2p_handle_kind;

typedef struct p2p_fabric_handle {
    unsigned char bytes[64];
} p2p_fabric_handle;

/* All zero is nothing. */
typedef struct p2p_vmm {
    bool held, bound;
    unsigned long long handle;
    size_t bytes, alignment;
    char *at;    /* NULL unless it is mapped */
    int error;   /* CUDA's number for the last call on it */
    bool formed; /* a multicast object that every process has set up */
} p2p_vmm;

/* Memory of at least `bytes` on a device, which can be exported as each of `kinds`. */
p2p_status p2p_vmm_create(p2p_vmm *memory, int device, size_t bytes, unsigned kinds);
/* `handle` points to an int or to a p2p_fabric_handle. The caller closes a descriptor. */
p2p_status p2p_vmm_export(p2p_vmm *memory, p2p_handle_kind kind, void *handle);
/* The caller has set the size and the alignment, which a handle does not carry. */
p2p_status p2p_vmm_import(p2p_vmm *memory, p2p_handle_kind kind, void *handle);
/* Maps it for exactly these devices to read and write. A failure leaves it unmapped. */
p2p_status p2p_vmm_map(p2p_vmm *memory, const int *devices, int count);
void p2p_vmm_unmap(p2p_vmm *memory);
/* Unmaps it too. */
void p2p_vmm_release(p2p_vmm *memory);

/* A multicast object for `members` GPUs. Binding and mapping block until all have been added. */
p2p_status p2p_multicast_create(p2p_vmm *object, int members, size_t bytes, p2p_handle_kind kind);
p2p_status p2p_multicast_add(p2p_vmm *object, int device);
/* Stores to the object will reach this memory, which is at least as large. */
p2p_status p2p_multicast_bind(p2p_vmm *object, p2p_vmm *memory);
void p2p_multicast_unbind(const p2p_vmm *object, p2p_vmm *memory, int device);

#endif
