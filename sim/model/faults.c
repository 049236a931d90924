#include "sim/model/faults.h"

#include "model/units.h"
#include "sim/rules/settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct syntax {
    const char *name;
    /* A letter for each field: Direction, Gpu, Host, Card of that host, Leaf, ranK, Factor,
     * Probability, Number, or the word Read. A field in lower case may be left out. */
    const char *fields;
    const char *usage;
    bool may_start_late;
} syntax;

static const syntax syntaxes[] = {
    [SIM_SLOW_LINK] = {"slow-link", "DF", ":A-B:F", true},
    [SIM_SLOW_GPU] = {"slow-gpu", "GF", ":A:F", true},
    [SIM_SLOW_ALL] = {"slow-all", "F", ":F", true},
    [SIM_FLAKY] = {"flaky", "DFP", ":A-B:F:P", true},
    [SIM_THROTTLE] = {"throttle", "GF", ":A:F", true},
    [SIM_LINKS_DOWN] = {"links-down", "GN", ":A:N", true},
    [SIM_LINK_ERRORS] = {"link-errors", "G", ":A", true},
    [SIM_PCIE_GEN] = {"pcie-gen", "GN", ":A:G", false},
    [SIM_PCIE_WIDTH] = {"pcie-width", "GN", ":A:W", false},
    [SIM_CORRUPT] = {"corrupt", "Dr", ":A-B[:read]", true},
    [SIM_DROP] = {"drop", "D", ":A-B", true},
    [SIM_NO_PEER] = {"no-peer", "D", ":A-B", false},
    [SIM_ACS] = {"acs", "", "", false},
    [SIM_IOMMU] = {"iommu", "", "", false},
    [SIM_WRITE_COLLAPSE] = {"write-collapse", "g", "[:A]", true},
    [SIM_HANG] = {"hang", "D", ":A-B", true},
    [SIM_FATAL] = {"fatal", "Dn", ":A-B[:N]", true},
    [SIM_STUCK] = {"stuck", "D", ":A-B", true},
    [SIM_REFUSE_PEER] = {"refuse-peer", "D", ":A-B", false},
    [SIM_BUSY] = {"busy", "G", ":A", true},
    [SIM_WAS_BUSY] = {"was-busy", "G", ":A", false},
    [SIM_OOM] = {"oom", "GN", ":A:MiB", false},
    [SIM_MISSING] = {"missing", "G", ":A", true},
    [SIM_NO_PINNING] = {"no-pinning", "", "", false},
    [SIM_EXCLUSIVE] = {"exclusive", "G", ":A", false},
    [SIM_MIG] = {"mig", "G", ":A", false},
    [SIM_KILL_RANK] = {"kill-rank", "K", ":RANK", true},
    [SIM_HANG_RANK] = {"hang-rank", "K", ":RANK", true},
    [SIM_NO_MPI_THREADS] = {"no-mpi-threads", "", "", false},
    [SIM_NO_IMEX] = {"no-imex", "h", "[:NODE]", false},
    [SIM_SECOND_CLIQUE] = {"second-clique", "H", ":NODE", false},
    [SIM_NO_MULTICAST] = {"no-multicast", "n", "[:N]", false},
    [SIM_NO_FABRIC] = {"no-fabric", "h", "[:NODE]", false},
    [SIM_NO_DRIVER] = {"no-driver", "", "", false},
    [SIM_NO_NVML] = {"no-nvml", "", "", false},
    [SIM_INIT_ERROR] = {"init-error", "Nh", ":N[:NODE]", false},
    [SIM_CONTEXT_ERROR] = {"context-error", "GN", ":A:N", false},
    [SIM_NO_KERNEL_IMAGE] = {"no-kernel-image", "G", ":A", false},
    [SIM_CLOCKS] = {"clocks", "F", ":F", true},
    [SIM_BAD_MEMORY] = {"bad-memory", "GP", ":A:S", true},
    [SIM_ECC] = {"ecc", "G", ":A", true},
    [SIM_ECC_CORRECTED] = {"ecc-corrected", "G", ":A", true},
    [SIM_ECC_OFF] = {"ecc-off", "G", ":A", false},
    [SIM_REMAP_PENDING] = {"remap-pending", "G", ":A", true},
    [SIM_REMAP_FAILED] = {"remap-failed", "G", ":A", true},
    [SIM_NEEDS_RESET] = {"needs-reset", "G", ":A", true},
    [SIM_XID] = {"xid", "GN", ":A:N", true},
    [SIM_OLD_LINK_ERRORS] = {"old-link-errors", "G", ":A", false},
    [SIM_LINK_BER] = {"link-ber", "G", ":A", true},
    [SIM_LINK_RATE] = {"link-rate", "GNF", ":A:N:F", false},
    [SIM_FABRIC_DEGRADED] = {"fabric-degraded", "G", ":A", true},
    [SIM_FABRIC_DROPPED] = {"fabric-dropped", "G", ":A", true},
    [SIM_SMALL_BAR1] = {"small-bar1", "G", ":A", false},
    [SIM_NO_NCCL] = {"no-nccl", "h", "[:NODE]", false},
    [SIM_NCCL_NO_P2P] = {"nccl-no-p2p", "", "", false},
    [SIM_SLOW_NIC] = {"slow-nic", "HCF", ":NODE:G:F", true},
    [SIM_NIC_DOWN] = {"nic-down", "HC", ":NODE:G", true},
    [SIM_CORRUPT_NIC] = {"corrupt-nic", "HC", ":NODE:G", true},
    [SIM_NIC_ERRORS] = {"nic-errors", "HC", ":NODE:G", true},
    [SIM_NIC_RATE] = {"nic-rate", "HCF", ":NODE:G:F", false},
    [SIM_NIC_WIDTH] = {"nic-width", "HCN", ":NODE:G:W", false},
    [SIM_NIC_UNLISTED] = {"nic-unlisted", "HC", ":NODE:G", false},
    [SIM_NO_GPUDIRECT] = {"no-gpudirect", "H", ":NODE", false},
    [SIM_SLOW_LEAF] = {"slow-leaf", "LF", ":L:F", true},
};

static p2p_status parse_gpu(const char *text, const sim_machine *machine, int *gpu)
{
    int last = machine->nodes * machine->gpus - 1;
    if (sim_parse_integer(text, 0, last, gpu) == P2P_OK)
        return P2P_OK;
    return p2p_fail(P2P_ERR_INPUT, "'%.40s' is not one of this machine's GPUs, 0 to %d", text,
                    last);
}

static p2p_status parse_end(const char *text, const sim_machine *machine, int *end)
{
    *end = SIM_HOST;
    return strcasecmp(text, "host") == 0 ? P2P_OK : parse_gpu(text, machine, end);
}

/* Turns a node into the number of one of its GPUs. */
static p2p_status parse_card(const char *text, const sim_machine *machine, int *node_then_gpu)
{
    int card;
    P2P_TRY(sim_parse_integer(text, 0, machine->gpus - 1, &card));
    *node_then_gpu = *node_then_gpu * machine->gpus + card;
    return P2P_OK;
}

static p2p_status parse_field(char letter, char *text, const sim_machine *machine, sim_fault *fault)
{
    switch (letter) {
    case 'D':
        P2P_TRY(parse_end(strsep(&text, "-"), machine, &fault->a));
        return text ? parse_end(text, machine, &fault->b)
                    : p2p_fail(P2P_ERR_INPUT, "a direction has two ends, such as 2-5 or host-0");
    case 'G':
    case 'g':
        return parse_gpu(text, machine, &fault->a);
    case 'H':
    case 'h':
        return sim_parse_integer(text, 0, machine->nodes - 1, &fault->a);
    case 'C':
        return parse_card(text, machine, &fault->a);
    case 'L':
        return sim_parse_integer(text, 0, (machine->nodes - 1) / machine->nodes_per_leaf,
                                 &fault->a);
    case 'K':
        return sim_parse_integer(text, 0, SIM_MAX_GPUS - 1, &fault->a);
    case 'F':
        return sim_parse_number(text, 1e-6, 2, &fault->factor);
    case 'P':
        return sim_parse_number(text, 0, 1, &fault->share);
    case 'N':
    case 'n':
        return sim_parse_integer(text, 0, INT32_MAX, &fault->number);
    default:
        fault->reads_only = strcasecmp(text, "read") == 0;
        return fault->reads_only ? P2P_OK : p2p_fail(P2P_ERR_INPUT, "only ':read' may follow");
    }
}

static p2p_status parse_fields(char *text, const sim_machine *machine, sim_fault *fault)
{
    const syntax *form = &syntaxes[fault->kind];
    const char *letter = form->fields;
    for (; *letter && text; letter++)
        P2P_TRY(parse_field(*letter, strsep(&text, ":"), machine, fault));
    if (text || (*letter >= 'A' && *letter <= 'Z'))
        return p2p_fail(P2P_ERR_INPUT, "write it as %s%s", form->name, form->usage);
    return P2P_OK;
}

/* Why the machine cannot have the fault; NULL if it can. */
static const char *why_impossible(const sim_fault *fault, const sim_machine *machine)
{
    int number = fault->number;
    if (fault->a == SIM_HOST && fault->b == SIM_HOST)
        return "one end must be a GPU";
    bool of_access = fault->kind == SIM_NO_PEER || fault->kind == SIM_REFUSE_PEER;
    if (of_access && (fault->a < 0 || fault->b < 0 || fault->a == fault->b))
        return "the ends must be two GPUs";
    if (fault->kind == SIM_LINK_RATE && machine->nvlink_version < 4)
        return "only NVLink 4 and later report the rate of each link";
    if ((fault->kind == SIM_LINKS_DOWN || fault->kind == SIM_LINK_RATE) &&
        (number < 1 || number > machine->nvlinks))
        return "the GPU does not have that many NVLinks";
    if (fault->kind == SIM_OLD_LINK_ERRORS && machine->nvlinks == 0)
        return "the GPU has no NVLink";
    if (fault->kind == SIM_LINK_BER && (machine->nvlinks == 0 || machine->nvlink_version < 5))
        return "only NVLink 5 reports a bit error rate";
    bool of_fabric = fault->kind == SIM_FABRIC_DEGRADED || fault->kind == SIM_FABRIC_DROPPED;
    if (of_fabric && !sim_machine_has_fabric(machine))
        return "only GPUs from sm_90 behind NVSwitch report the fabric's health";
    bool of_ecc = fault->kind == SIM_ECC || fault->kind == SIM_ECC_CORRECTED ||
                  fault->kind == SIM_REMAP_PENDING || fault->kind == SIM_REMAP_FAILED;
    if (of_ecc && !machine->ecc)
        return "the GPU has no ECC";
    if ((fault->kind == SIM_INIT_ERROR || fault->kind == SIM_CONTEXT_ERROR) && number == 0)
        return "0 is no error";
    if (machine->nic_gbs == 0 &&
        (strpbrk(syntaxes[fault->kind].fields, "CL") || fault->kind == SIM_NO_GPUDIRECT))
        return "the machine has no network ports";
    if (fault->kind == SIM_PCIE_GEN && (number < 1 || number > machine->pcie_gen))
        return "the generation must be from 1 to the machine's own";
    if ((fault->kind == SIM_PCIE_WIDTH || fault->kind == SIM_NIC_WIDTH) &&
        (number < 1 || 16 % number != 0))
        return "the width must be 1, 2, 4, 8 or 16";
    return NULL;
}

static p2p_status parse_fault(char *text, const sim_machine *machine, sim_fault *fault)
{
    char *fields = strsep(&text, "@");
    const char *name = strsep(&fields, ":"), *onset = text;
    size_t kind = 0;
    while (kind < P2P_COUNT(syntaxes) && strcasecmp(syntaxes[kind].name, name) != 0)
        kind++;
    if (kind == P2P_COUNT(syntaxes))
        return p2p_fail(P2P_ERR_INPUT, "no such fault; docs/simulated-machines.md lists them");
    *fault = (sim_fault){.kind = (sim_fault_kind)kind, .a = SIM_ANY, .b = SIM_ANY};
    P2P_TRY(parse_fields(fields, machine, fault));
    double seconds = 0;
    if (onset && !syntaxes[kind].may_start_late)
        return p2p_fail(P2P_ERR_INPUT, "this fault cannot start during a run");
    if (onset)
        P2P_TRY(p2p_parse_duration(onset, &seconds));
    fault->onset_ns = seconds * 1e9;
    const char *problem = why_impossible(fault, machine);
    return problem ? p2p_fail(P2P_ERR_INPUT, "%s", problem) : P2P_OK;
}

static p2p_status parse_list(char *list, const sim_machine *machine, sim_faults *faults)
{
    for (char *item; (item = strtok_r(list, ",; \t", &list));) {
        char shown[64];
        P2P_TEXT(shown, "%s", item);
        if (faults->count == SIM_MAX_FAULTS)
            return p2p_fail(P2P_ERR_INPUT, "at most %d faults can be given", SIM_MAX_FAULTS);
        if (parse_fault(item, machine, &faults->list[faults->count++]) != P2P_OK)
            return p2p_fail(P2P_ERR_INPUT, "'%s': %s", shown, p2p_last_error());
    }
    return P2P_OK;
}

p2p_status sim_faults_parse(const char *text, const sim_machine *machine, sim_faults *faults)
{
    char *copy = strdup(text);
    if (!copy)
        return p2p_out_of_memory();
    faults->count = 0;
    p2p_status status = parse_list(copy, machine, faults);
    free(copy);
    return status;
}
