/* Small text files of the kernel's, read through os.h. */
#ifndef P2P_PROBE_SYSFS_H
#define P2P_PROBE_SYSFS_H

#include "model/units.h"

/* The first line of `folder`/`name`, without trailing blanks; "" if it cannot be read. */
p2p_label p2p_sysfs_line(const char *folder, const char *name);
/* The whole number that it begins with, or P2P_UNKNOWN. */
int64_t p2p_sysfs_number(const char *folder, const char *name);

#endif
