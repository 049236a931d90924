/* What the shell, the scheduler, the libraries and the kernel's log say around a tool's output. */
#include "import/messages.h"

#include "import/parsed.h"

#include <string.h>

#define XID_FACT "import_error_xid"
#define SUSPECT_XID_FACT "import_error_suspect_xid"

const p2p_known_error p2p_known_errors[] = {
    {"import_error_nvlink",
     true,
     {"uncorrectable NVLink error", "CUDA_ERROR_NVLINK_UNCORRECTABLE",
      "cudaErrorNvlinkUncorrectable", "peer GPU memory over nvlink or a hardware error"},
     .cause = "A bad NVLink, GPU or NVSwitch, or a fabric manager that has failed",
     .advice = "Drain the node; see nvidia-smi nvlink -e, the Xid errors in dmesg and the fabric "
               "manager's log"},
    {"import_error_ecc",
     true,
     {"uncorrectable ECC error", "CUDA_ERROR_ECC_UNCORRECTABLE", "cudaErrorECCUncorrectable"},
     .cause = "Bad memory on a GPU",
     .advice = "Drain the node; find the GPU with nvidia-smi -q -d ECC,ROW_REMAPPER and reset it, "
               "and replace it if the errors return"},
    {"import_error_lost",
     true,
     {"has fallen off the bus", "GPU is lost", "Unable to determine the device handle for GPU"},
     .cause = "A GPU dropped off the PCIe bus: its power, its cooling or its seating",
     .advice = "Drain the node and reboot it; if that happens again, reseat or replace the GPU"},
    {"import_error_nvswitch",
     true,
     {", Fatal,"},
     "SXid",
     .cause = "An NVSwitch reported a fatal error",
     .advice =
         "Drain the node, reset all its GPUs and NVSwitches, and read the fabric manager's log"},
    /* For a GPU that the text does not list. Other Xids go to their GPUs. */
    {XID_FACT, true, .cause = "The driver logged a hardware fault of the GPU at that PCI address",
     .advice = "Drain the node and reset that GPU; if the Xid returns, send the kernel's log to "
               "the vendor"},
    {SUSPECT_XID_FACT, true, .doubtful = true,
     .cause =
         "The driver logged an error of the GPU at that PCI address, which may be its hardware",
     .advice = "Reset that GPU, and see whether the Xid returns"},
    /* github.com/tinygrad/open-gpu-kernel-modules/issues/16 */
    {"import_error_mapping",
     true,
     {"mapping of buffer object failed", "cudaErrorMapBufferObjectFailed", "CUDA_ERROR_MAP_FAILED"},
     .cause =
         "P2P is offered, but a GPU's memory cannot be mapped: BAR1 is too small or unassigned",
     .advice = "See BAR1 in nvidia-smi -q -d MEMORY; turn on Above 4G Decoding and Resizable BAR "
               "in the BIOS. NCCL_P2P_DISABLE=1 is a stopgap"},
    /* github.com/NVIDIA/nccl-tests/issues/276 */
    {"import_error_multicast",
     true,
     {"Failed to bind NVLink SHARP (NVLS) Multicast memory"},
     .cause = "The fabric manager has left NVSwitch multicast broken",
     .advice = "Stop the fabric manager, reset the GPUs and start it again. NCCL_NVLS_ENABLE=0 is "
               "a stopgap"},
    {"import_error_min_bw",
     true,
     {"FAILED"},
     "Avg bus bandwidth",
     .cause = "nccl-tests found its mean bus bandwidth below the floor in NCCL_TESTS_MIN_BW",
     .advice = "Run p2pbench --profile full on the node to tell a slow link from NCCL's set-up"},
    /* github.com/NVIDIA/nvbandwidth/issues/39, 44 and 46 */
    {"import_error_imex",
     false,
     {"NOT_PERMITTED] operation not permitted in expression cuMemCreate",
      "in expression cuMemImportFromShareableHandle", "in expression cuMemExportToShareableHandle",
      "in expression cuMemSetAccess", "(Multi-Node NVLink) is available but not working"},
     .cause =
         "GPU memory cannot be shared between nodes: no IMEX channel, or no NVLink between them",
     .advice =
         "Start nvidia-imex on every node and give the job a channel in "
         "/dev/nvidia-caps-imex-channels. Without NVLink between nodes, run the tests of one node"},
    {"import_error_driver",
     false,
     {"CUDA driver version is insufficient", "no CUDA-capable device is detected",
      "Driver/library version mismatch", "unsupported display driver",
      "couldn't communicate with the NVIDIA driver"},
     .cause = "No driver or GPU is in reach, or the driver does not suit the tool's CUDA version",
     .advice = "Check nvidia-smi and CUDA_VISIBLE_DEVICES; reboot after a driver update, or build "
               "the tool with an older CUDA"},
    {"import_error_build",
     false,
     {"no kernel image is available", "compiled with an unsupported toolchain"},
     .cause = "The tool was not built for this GPU or driver",
     .advice = "Build it again for this GPU's architecture, with a CUDA that the driver supports"},
    {"import_error_memory",
     false,
     {"CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation", "'out of memory'"},
     .cause = "Another process holds the GPU's memory, or the tool's buffers are too large",
     .advice = "See nvidia-smi for other processes, and run it again on idle GPUs"},
};
const size_t p2p_known_error_count = P2P_COUNT(p2p_known_errors);

/* A program was killed or crashed: from shells, Slurm, PBS, LSF, MPI launchers and Kubernetes. */
static const char *const deaths[] = {"CANCELLED AT",
                                     "DUE TO TIME LIMIT",
                                     "oom-kill",
                                     "oom_kill",
                                     "OOMKilled",
                                     "Killed",
                                     "Terminated",
                                     "Segmentation fault",
                                     "Bus error",
                                     "Illegal instruction",
                                     "core dumped",
                                     "terminate called",
                                     "Exited with exit code",
                                     "exited on signal",
                                     "MPI_ABORT was invoked",
                                     "BAD TERMINATION",
                                     "PBS: job killed",
                                     "TERM_RUNLIMIT",
                                     "command terminated with exit code",
                                     "srun: Job step aborted"};

typedef struct logged_xid {
    char pci[20];
    int code, count;
} logged_xid;

typedef struct messages {
    logged_xid xids[64];
    int xid_count;
} messages;

static bool shows(const p2p_known_error *error, const char *line)
{
    for (size_t i = 0; i < P2P_COUNT(error->phrases) && error->phrases[i]; i++)
        if (strstr(line, error->phrases[i]))
            return !error->context || strstr(line, error->context);
    return false;
}

/* NVRM: Xid (PCI:0000:18:00): 79, pid=1234, GPU has fallen off the bus. */
static bool parse_xid(const char *line, logged_xid *xid)
{
    const char *at = strstr(line, "Xid (");
    int64_t code;
    if (!at || (at > line && at[-1] == 'S'))
        return false;
    at += strlen("Xid (");
    (void)p2p_take_phrase(&at, "PCI:");
    if (!p2p_take_pci(&at, xid->pci) || !(at = p2p_text_after(at, "):")) ||
        !p2p_take_integer(&at, 10, &code))
        return false;
    xid->code = (int)code;
    return true;
}

static p2p_status keep_xid(p2p_reader *reader, const logged_xid *xid)
{
    messages *state = reader->state;
    logged_xid *kept = state->xids, *end = kept + state->xid_count;
    while (kept < end && (kept->code != xid->code || strcmp(kept->pci, xid->pci) != 0))
        kept++;
    if (kept == state->xids + P2P_COUNT(state->xids))
        return p2p_parsed_gap(reader->parsed, "there are too many different Xids to keep");
    if (kept == end)
        state->xids[state->xid_count++] = *xid;
    kept->count++;
    reader->seen = true;
    return P2P_OK;
}

static p2p_status read_message(p2p_reader *reader, const char *message)
{
    p2p_parsed *parsed = reader->parsed;
    for (size_t i = 0; i < p2p_known_error_count; i++) {
        const p2p_known_error *error = &p2p_known_errors[i];
        if (shows(error, message) && !p2p_run_fact(parsed->run, error->fact)) {
            reader->seen = true;
            P2P_TRY(p2p_run_set_fact(parsed->run, error->fact, "%.200s", message));
        }
    }
    bool no_fabric = strcasestr(message, "system not yet initialized") ||
                     strstr(message, "cudaErrorSystemNotReady");
    bool sample_failed = strstr(message, "CUDA error at ") && strstr(message, " code=");
    reader->seen |= no_fabric || sample_failed;
    bool died = no_fabric || sample_failed;
    for (size_t i = 0; i < P2P_COUNT(deaths) && !died; i++)
        died = strstr(message, deaths[i]) != NULL;
    if (died)
        p2p_parsed_failure(parsed, message);
    return no_fabric ? p2p_run_set_fact(parsed->run, P2P_FACT_START_ERROR, "fabric") : P2P_OK;
}

/* It takes no line but an Xid's, since a tool may have more to learn from the same one. */
static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    logged_xid xid = {0};
    *taken = parse_xid(lines->line, &xid);
    if (*taken)
        return keep_xid(reader, &xid);
    reader->parsed->gpus_selected |= strstr(lines->line, "CUDA_VISIBLE_DEVICES") != NULL;
    if (strncmp(lines->line, "^C", 2) == 0) /* after a prompt it interrupted nothing */
        p2p_parsed_failure(reader->parsed, "it was interrupted with ^C");
    return read_message(reader, lines->line);
}

/* The kernel's log does not name its host, so on several hosts an address could be any one's. */
static p2p_gpu *gpu_at(p2p_machine *machine, const char *pci)
{
    for (size_t slot = 0; slot < machine->gpu_count && machine->host_count == 1; slot++)
        if (strcmp(machine->gpus[slot].info.pci, pci) == 0)
            return &machine->gpus[slot];
    return NULL;
}

static p2p_status describe(p2p_reader *reader, p2p_machine *machine)
{
    const messages *state = reader->state;
    char hardware[300] = "", suspect[sizeof hardware] = "";
    for (const logged_xid *xid = state->xids; xid < state->xids + state->xid_count; xid++) {
        p2p_gpu *gpu = gpu_at(machine, xid->pci);
        p2p_xid_class class = p2p_xid_class_of(xid->code);
        if (gpu)
            p2p_gpu_add_xid(gpu, xid->code, xid->count);
        else if (class != P2P_XID_APPLICATION)
            p2p_text_add(class == P2P_XID_HARDWARE ? hardware : suspect, sizeof hardware, "; ",
                         "Xid %d (%s) on the GPU at %s", xid->code, p2p_xid_meaning(xid->code),
                         xid->pci);
    }
    if (*hardware)
        P2P_TRY(p2p_run_set_fact(reader->parsed->run, XID_FACT, "%s", hardware));
    return *suspect ? p2p_run_set_fact(reader->parsed->run, SUSPECT_XID_FACT, "%s", suspect)
                    : P2P_OK;
}

const p2p_tool p2p_tool_messages = {.name = "error messages",
                                    .state_size = sizeof(messages),
                                    .read_line = read_line,
                                    .describe = describe};

p2p_status p2p_read_message(p2p_parsed *parsed, const char *message)
{
    return read_message(p2p_parsed_reader(parsed, &p2p_tool_messages), message);
}
