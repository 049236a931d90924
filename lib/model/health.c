#include "model/health.h"

#include <math.h>

const char *const p2p_ecc_mode_names[] = {"", "none", "off", "on", NULL};
const char *const p2p_recovery_names[] = {
    "", "none", "reset", "reboot", "drain-p2p", "drain-and-reset", "recover-imex", "other", NULL};
const char *const p2p_fabric_state_names[] = {"",      "none",     "not-started", "in-progress",
                                              "ready", "degraded", "failed",      NULL};
const char *const p2p_nvlink_state_names[] = {"", "up", "down", NULL};
const char *const p2p_xid_class_names[] = {"suspect", "application", "hardware", NULL};
const char *const p2p_remote_names[] = {"", "gpu", "switch", "cpu", NULL};

const char *const p2p_nvlink_counter_names[P2P_NVLINK_COUNTER_COUNT] = {
    [P2P_NVLINK_RECOVERIES] = "recoveries",
    [P2P_NVLINK_REPLAYS] = "replays",
    [P2P_NVLINK_CRC_ERRORS] = "CRC errors",
    [P2P_NVLINK_FAILED_RECOVERIES] = "failed recoveries",
    [P2P_NVLINK_MALFORMED_PACKETS] = "malformed packets",
    [P2P_NVLINK_BUFFER_OVERRUNS] = "buffer overruns",
    [P2P_NVLINK_RECEIVE_ERRORS] = "receive errors",
    [P2P_NVLINK_REMOTE_ERRORS] = "remote errors",
    [P2P_NVLINK_GENERAL_ERRORS] = "general errors",
    [P2P_NVLINK_INTEGRITY_ERRORS] = "link integrity errors",
    [P2P_NVLINK_EFFECTIVE_ERRORS] = "effective errors",
    [P2P_NVLINK_SYMBOL_ERRORS] = "symbol errors"};

const p2p_health p2p_unknown_health = {.nvlink_errors = P2P_UNKNOWN,
                                       .nvlink_retries = P2P_UNKNOWN,
                                       .nvlink_replays = P2P_UNKNOWN,
                                       .pcie_replays = P2P_UNKNOWN,
                                       .ecc_corrected = P2P_UNKNOWN,
                                       .ecc_uncorrected = P2P_UNKNOWN,
                                       .remap_pending = P2P_UNKNOWN,
                                       .remap_failed = P2P_UNKNOWN,
                                       .reset_required = P2P_UNKNOWN,
                                       .fabric_health = P2P_UNKNOWN};

p2p_phrase p2p_fabric_health_faults(int64_t mask)
{
    /* NVML_GPU_FABRIC_HEALTH_MASK_*: the fields, and the range of each one's values that is this
     * fault. In every field 0 means "not supported". */
    static const struct {
        int shift, bits, first, last;
        const char *fault;
    } fields[] = {{0, 2, 1, 1, "degraded bandwidth"},
                  {2, 2, 1, 1, "a route recovery in progress"},
                  {4, 2, 1, 1, "an unhealthy route"},
                  {6, 2, 1, 1, "a recovery from an access timeout"},
                  {8, 4, 2, 2, "a wrong system GUID"},
                  {8, 4, 3, 3, "a wrong chassis serial number"},
                  {8, 4, 4, 4, "no partition"},
                  {8, 4, 5, 5, "too few NVLinks"},
                  {8, 4, 6, 6, "incompatible GPU firmware"},
                  {8, 4, 7, 15, "an incorrect configuration"},
                  {12, 2, 2, 2, "that no partition is assigned"},
                  {14, 2, 2, 2, "that the fabric manager is disconnected"},
                  {18, 3, 2, 2, "limited capacity"},
                  {18, 3, 3, 3, "limited capacity, because links were disabled"}};
    p2p_phrase faults = {""};
    for (size_t i = 0; i < P2P_COUNT(fields) && mask > 0; i++) {
        int64_t value = mask >> fields[i].shift & ((1 << fields[i].bits) - 1);
        if (value >= fields[i].first && value <= fields[i].last)
            P2P_TEXT_ADD(faults.text, ", ", "%s", fields[i].fault);
    }
    return faults;
}

p2p_nvlink p2p_nvlink_unknown(int number)
{
    p2p_nvlink_health health = {.effective_ber = NAN, .symbol_ber = NAN};
    for (size_t i = 0; i < P2P_COUNT(health.counters); i++)
        health.counters[i] = P2P_UNKNOWN;
    return (p2p_nvlink){.number = number,
                        .gbs = NAN,
                        .remote_link = P2P_UNKNOWN,
                        .before = health,
                        .after = health};
}

p2p_label p2p_nvlink_numbers(uint64_t links)
{
    p2p_label list = {""};
    for (int first = 0, last; first < P2P_MAX_NVLINKS; first = last + 1) {
        for (last = first; (links >> last & 3) == 3;)
            last++;
        if (links >> first & 1)
            P2P_TEXT_ADD(list.text, ", ", "%d", first);
        if (last > first)
            P2P_TEXT_ADD(list.text, last > first + 1 ? "-" : ", ", "%d", last);
    }
    return list;
}

bool p2p_nvlink_dropped(const p2p_nvlink *link)
{
    return link->before.state == P2P_NVLINK_UP && link->after.state == P2P_NVLINK_DOWN;
}

bool p2p_nvlink_was_down(const p2p_nvlink *link)
{
    return link->before.state == P2P_NVLINK_DOWN || link->after.state == P2P_NVLINK_DOWN;
}

typedef struct xid_entry {
    int first, last;
    p2p_xid_class xid_class;
    const char *meaning;
} xid_entry;

/* HARDWARE is what DCGM 4.6 fails (DcgmHealthWatch.cpp), or what NVIDIA's Xid catalog, as gpud
 * carries it, answers with a reset of the GPU. docs/health.md lists the exceptions. */
static const xid_entry xids[] = {
    {8, 8, P2P_XID_SUSPECT, "the GPU stopped processing"},
    {11, 11, P2P_XID_APPLICATION, "invalid or corrupted push buffer"},
    {13, 13, P2P_XID_APPLICATION, "graphics engine exception"},
    {25, 25, P2P_XID_APPLICATION, "invalid or illegal push buffer"},
    {31, 31, P2P_XID_APPLICATION, "GPU memory page fault"},
    {32, 32, P2P_XID_SUSPECT, "corrupted push buffer, possibly on the PCIe link"},
    {37, 38, P2P_XID_SUSPECT, "driver firmware error"},
    {39, 41, P2P_XID_SUSPECT, "copy engine exception"},
    {43, 43, P2P_XID_APPLICATION, "a channel was reset after a program's fault"},
    {44, 44, P2P_XID_SUSPECT, "graphics engine fault during a context switch"},
    {45, 45, P2P_XID_APPLICATION, "cleanup after an earlier error or a killed process"},
    {46, 46, P2P_XID_HARDWARE, "the GPU stopped processing and needs a reset"},
    {48, 48, P2P_XID_HARDWARE, "double-bit ECC error"},
    {54, 54, P2P_XID_HARDWARE, "auxiliary power is not connected"},
    {61, 61, P2P_XID_SUSPECT, "internal microcontroller warning"},
    {62, 62, P2P_XID_HARDWARE, "internal microcontroller halt"},
    {63, 63, P2P_XID_SUSPECT, "a memory row was marked for remapping"},
    {64, 64, P2P_XID_HARDWARE, "row remapping failed"},
    {69, 69, P2P_XID_SUSPECT, "graphics engine class error"},
    {70, 72, P2P_XID_SUSPECT, "copy engine error"},
    {74, 74, P2P_XID_HARDWARE, "NVLink error"},
    {75, 77, P2P_XID_SUSPECT, "copy engine error"},
    {79, 79, P2P_XID_HARDWARE, "the GPU has fallen off the bus"},
    {80, 80, P2P_XID_SUSPECT, "corrupted data was sent to the GPU"},
    {92, 92, P2P_XID_SUSPECT, "high rate of single-bit ECC errors"},
    {93, 93, P2P_XID_SUSPECT, "the InfoROM is past its wear limit"},
    {94, 94, P2P_XID_HARDWARE, "contained uncorrectable memory error"},
    {95, 95, P2P_XID_HARDWARE, "uncontained uncorrectable memory error"},
    {106, 107, P2P_XID_APPLICATION, "test message of the management interface"},
    {109, 109, P2P_XID_SUSPECT, "context switch timeout"},
    {110, 110, P2P_XID_HARDWARE, "security fault"},
    {119, 119, P2P_XID_HARDWARE, "the GSP firmware did not answer"},
    {120, 120, P2P_XID_HARDWARE, "GSP firmware error"},
    {121, 121, P2P_XID_SUSPECT, "corrected error on the C2C link"},
    {136, 136, P2P_XID_HARDWARE, "link training failed"},
    {137, 137, P2P_XID_APPLICATION, "illegal peer access over NVLink"},
    {140, 140, P2P_XID_HARDWARE, "unrecovered ECC error"},
    {143, 143, P2P_XID_HARDWARE, "GPU initialization error"},
    {144, 150, P2P_XID_SUSPECT, "NVLink 5 error, fatal or not"},
    {154, 154, P2P_XID_SUSPECT, "the driver changed the GPU's recovery action"},
    {155, 155, P2P_XID_HARDWARE, "NVLink error raised by software"},
    {156, 156, P2P_XID_HARDWARE, "a faulty part of the GPU was retired"},
    {158, 158, P2P_XID_HARDWARE, "fatal GPU timeout"},
    {167, 167, P2P_XID_HARDWARE, "fatal PCIe timeout"},
    {169, 169, P2P_XID_HARDWARE, "internal microcontroller halt"},
    {171, 172, P2P_XID_HARDWARE, "uncorrectable DRAM or SRAM error"},
    {173, 173, P2P_XID_HARDWARE, "fatal failure of the C2C link"},
};

static const xid_entry *find_xid(int code)
{
    static const xid_entry unlisted = {.xid_class = P2P_XID_SUSPECT,
                                       .meaning = "see NVIDIA's Xid catalog"};
    for (const xid_entry *entry = xids; entry < xids + P2P_COUNT(xids); entry++)
        if (code >= entry->first && code <= entry->last)
            return entry;
    return &unlisted;
}

p2p_xid_class p2p_xid_class_of(int code)
{
    return find_xid(code)->xid_class;
}

const char *p2p_xid_meaning(int code)
{
    return find_xid(code)->meaning;
}
