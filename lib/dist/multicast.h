/* Multicast objects, and the buffers that are bound to them. */
#ifndef P2P_DIST_MULTICAST_H
#define P2P_DIST_MULTICAST_H

#include "dist/shared.h"

/* Collective: forms the group whose first buffer this is. It does nothing for any other buffer.
 * On failure, `remark` says whether the error points to the fabric manager. */
p2p_status p2p_multicast_open(p2p_shared *shared, int buffer, p2p_remark *remark);
/* Needs a current context. Call it before p2p_shared_release(). */
void p2p_multicast_close(p2p_shared *shared);

#endif
