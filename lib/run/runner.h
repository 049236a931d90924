/* Measures what the settings ask for, into a run. */
#ifndef P2P_RUN_RUNNER_H
#define P2P_RUN_RUNNER_H

#include "dist/group.h"
#include "plan/settings.h"
#include "run/observer.h"

typedef struct p2p_runner p2p_runner;

/* Plans for run->machine, adds the rows and allocates; nothing is measured yet. The set must have
 * been started, and `group` and `observer` may be NULL. All arguments must outlive the runner.
 * In a group, opening, measuring and finishing are collective. */
p2p_status p2p_runner_open(p2p_set *set, p2p_group *group, const p2p_settings *settings,
                           const p2p_observer *observer, p2p_run *run, p2p_runner **opened);

/* These fill in rows. A row that is corrupt or invalid is a result, and the run goes on; a hang,
 * a CUDA error or an interruption is a failure, which leaves the rest pending. */
p2p_status p2p_runner_measure(p2p_runner *runner);
/* Measures each suspect row again, alone, with fresh samples. That is brief unless they have
 * led to a fault or a warning, or some sample was far too low. */
p2p_status p2p_runner_recheck(p2p_runner *runner, bool has_findings);
/* Loads the links for the settings' soak time. */
p2p_status p2p_runner_soak(p2p_runner *runner);
/* The tests that need a plan of their own, such as all_memory. No other step may follow them. */
bool p2p_runner_has_last_steps(const p2p_runner *runner);
p2p_status p2p_runner_last_steps(p2p_runner *runner);

/* Brings the run's statistics, health readings and facts up to date, ready for judging. `result`
 * is how the last step ended; p2p_last_error() must still say why it failed. */
p2p_status p2p_runner_finish(p2p_runner *runner, p2p_status result);

/* The same for the rows only, for the reason in p2p_last_error(), when the group has lost a
 * process. */
p2p_status p2p_runner_stop(p2p_runner *runner);

/* Records why a run ended early and, if the reason names one, the number of the CUDA error. */
p2p_status p2p_record_stop(p2p_run *run, const char *reason);

/* For a watchdog, while the measuring thread is stuck inside the driver: marks the transfer
 * that it is stuck on, if one can be told, as timed out, and the run as stopped. It calls nothing
 * in CUDA. */
void p2p_runner_abandon(p2p_runner *runner);
/* Also for that watchdog: adds the Xids that our GPUs have raised. It asks NVML, which may block.
 */
void p2p_runner_collect_xids(p2p_runner *runner);

/* True once a transfer has hung or raised a sticky error. CUDA calls may then never return, so
 * closing releases only host memory, and the process should end without closing the set. */
bool p2p_runner_is_wedged(const p2p_runner *runner);
/* Frees everything and puts peer access back as it was. */
void p2p_runner_close(p2p_runner *runner);

#endif
