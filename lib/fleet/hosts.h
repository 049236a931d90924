/* Lists of host names, and Slurm's notation for them: node[01-04,07],login1. */
#ifndef P2P_FLEET_HOSTS_H
#define P2P_FLEET_HOSTS_H

#include "model/units.h"

#define P2P_MAX_HOSTS 200000

typedef p2p_strings p2p_hosts;

/* Adds a name, with '_' for what no host name holds. */
p2p_status p2p_hosts_add(p2p_hosts *hosts, const char *name);
/* Adds the hosts of a list in Slurm's notation, or of a file of such lists, in which # starts a
 * comment. P2P_ERR_INPUT if it cannot be understood or names none. */
p2p_status p2p_hosts_read(p2p_hosts *hosts, const char *list_or_path);
/* The same for a list that is never taken for a path. It may name no host. */
p2p_status p2p_hosts_parse(p2p_hosts *hosts, const char *list);
/* Adds to `shared` each name without a domain that `hosts` has with several domains. Sorts both. */
p2p_status p2p_hosts_find_shared(p2p_hosts *hosts, p2p_hosts *shared);
/* A name without its domain. */
p2p_phrase p2p_host_short_name(const char *name);
/* Gives each name as Slurm knows it, without its domain, unless it is `shared`; then sorts. */
void p2p_hosts_shorten(p2p_hosts *hosts, const p2p_hosts *shared);
/* Sorts the names, numbers by value, and drops repeats. Letter case does not count. */
void p2p_hosts_sort(p2p_hosts *hosts);
/* Of a sorted list. */
bool p2p_hosts_contain(const p2p_hosts *hosts, const char *name);
/* A sorted list in Slurm's notation, for the caller to free; NULL with the error set. */
char *p2p_hosts_text(const p2p_hosts *hosts);

#endif
