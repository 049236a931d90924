/* Lists of host names, and Slurm's notation for them: node[01-04,07],login1. */
#ifndef P2P_FLEET_HOSTS_H
#define P2P_FLEET_HOSTS_H

#include "model/util.h"

#define P2P_MAX_HOSTS 200000

typedef p2p_strings p2p_hosts;

/* Adds a name as Slurm knows it: without its domain, and with '_' for what no host name holds. */
p2p_status p2p_hosts_add(p2p_hosts *hosts, const char *name);
/* Adds the hosts of a list in Slurm's notation, or of a file of such lists, in which # starts a
 * comment. P2P_ERR_INPUT if it cannot be understood, names none, or names two that differ only in
 * their domains. */
p2p_status p2p_hosts_read(p2p_hosts *hosts, const char *list_or_path);
/* Sorts the names, numbers by value, and drops repeats. Letter case does not count. */
void p2p_hosts_sort(p2p_hosts *hosts);
/* Of a sorted list. */
bool p2p_hosts_contain(const p2p_hosts *hosts, const char *name);
/* A sorted list in Slurm's notation, for the caller to free; NULL with the error set. */
char *p2p_hosts_text(const p2p_hosts *hosts);

#endif
