#include "store/schema.h"

#include <string.h>

/* Each table below first defines LINE as the struct that its columns point into. */
#define COLUMN(title, kind, field)                                               \
    .name = (title), .type = P2P_COLUMN_##kind, .offset = offsetof(LINE, field), \
    .size = sizeof(__typeof__(((LINE *)NULL)->field))
#define NAMED(title, field, list) COLUMN(title, NAME, field), .names = (list)
#define REQUIRED .required = true

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of names */
/* All of p2p_health but the three counters of version 0.1.0, which keep their places. */
#define HEALTH_COLUMNS(suffix, health)                                      \
    {COLUMN("nvlink_replays" suffix, INT, health.nvlink_replays)},          \
    {COLUMN("ecc_corrected" suffix, INT, health.ecc_corrected)},            \
    {COLUMN("ecc_uncorrected" suffix, INT, health.ecc_uncorrected)},        \
    {COLUMN("remap_pending" suffix, FLAG, health.remap_pending)},           \
    {COLUMN("remap_failed" suffix, FLAG, health.remap_failed)},             \
    {NAMED("recovery" suffix, health.recovery, p2p_recovery_names)},        \
    {COLUMN("reset_required" suffix, FLAG, health.reset_required)},         \
    {NAMED("fabric" suffix, health.fabric, p2p_fabric_state_names)},        \
    {COLUMN("fabric_health" suffix, INT, health.fabric_health)}

#define BEFORE_AND_AFTER(name, kind, of, field)          \
    {COLUMN(name "_before", kind, of.before.field)},   \
    {COLUMN(name "_after", kind, of.after.field)}
#define NVLINK_COUNTER(name, counter) \
    BEFORE_AND_AFTER(name, INT, link, counters[P2P_NVLINK_##counter])
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

/* New columns go after those of the last release, for scripts that read by position. A file cut
 * within its last cell still has all its lines, so no verdict may rest on the last column. */

#define LINE p2p_fact_line
static const p2p_column run_columns[] = {
    {COLUMN("key", STRING, key), REQUIRED},
    {COLUMN("value", STRING, value)},
};
#undef LINE

#define LINE p2p_host_line
static const p2p_column host_columns[] = {
    {COLUMN("host", TEXT, host.name)},
    {COLUMN("driver", TEXT, host.driver)},
    {COLUMN("cpu", TEXT, host.cpu)},
    {COLUMN("numa_nodes", STRING, numa_nodes)},
    {NAMED("start_error", host.start_error, p2p_start_error_names)},
    {COLUMN("switch", TEXT, host.leaf)},
    {COLUMN("kernel", TEXT, host.kernel)},
    {COLUMN("bios", TEXT, host.bios)},
    {COLUMN("board", TEXT, host.board)},
};
#undef LINE

#define LINE p2p_device_line
static const p2p_column device_columns[] = {
    {COLUMN("gpu", ENDPOINT, name), REQUIRED},
    {COLUMN("host", HOST, name)},
    {COLUMN("name", TEXT, gpu.info.name)},
    {COLUMN("uuid", TEXT, gpu.info.uuid)},
    {COLUMN("pci", TEXT, gpu.info.pci)},
    {NAMED("state", gpu.state, p2p_gpu_state_names), REQUIRED},
    {COLUMN("rank", INT, gpu.rank)},
    {COLUMN("compute_capability", INT, gpu.info.compute_capability)},
    {COLUMN("sm_count", INT, gpu.info.sm_count)},
    {COLUMN("warp_size", INT, gpu.info.warp_size)},
    {COLUMN("total_bytes", INT, gpu.info.total_bytes)},
    {COLUMN("free_bytes", INT, gpu.info.free_bytes)},
    {COLUMN("l2_bytes", INT, gpu.info.l2_bytes)},
    {COLUMN("memory_gbs", REAL, gpu.memory_gbs)},
    {COLUMN("unified_addressing", FLAG, gpu.unified_addressing)},
    {COLUMN("concurrent_managed", FLAG, gpu.concurrent_managed)},
    {COLUMN("host_atomics", FLAG, gpu.host_atomics)},
    {COLUMN("multicast", FLAG, gpu.multicast)},
    {COLUMN("mig", FLAG, gpu.mig)},
    {COLUMN("mps", FLAG, gpu.mps)},
    {COLUMN("virtualized", FLAG, gpu.virtualized)},
    {COLUMN("confidential", FLAG, gpu.confidential)},
    {COLUMN("numa_node", INT, gpu.numa_node)},
    {COLUMN("package", INT, gpu.package)},
    {COLUMN("cpus", TEXT, gpu.cpus)},
    {COLUMN("pci_root", TEXT, gpu.pci_root)},
    {COLUMN("c2c", FLAG, gpu.c2c)},
    {COLUMN("nvlinks_active", INT, gpu.nvlinks_active)},
    {COLUMN("nvlinks_total", INT, gpu.nvlinks_total)},
    {COLUMN("nvlinks_to_switch", INT, gpu.nvlinks_to_switch)},
    {COLUMN("nvlink_version", INT, gpu.nvlink_version)},
    {COLUMN("nvlink_gbs", REAL, gpu.nvlink_gbs)},
    {COLUMN("pcie_gen", INT, gpu.pcie_gen)},
    {COLUMN("pcie_width", INT, gpu.pcie_width)},
    {COLUMN("pcie_max_gen", INT, gpu.pcie_max_gen)},
    {COLUMN("pcie_max_width", INT, gpu.pcie_max_width)},
    {COLUMN("pcie_gpu_gen", INT, gpu.pcie_gpu_gen)},
    {COLUMN("hop_pci", TEXT, gpu.hop_pci)},
    {COLUMN("hop_gen", INT, gpu.hop_gen)},
    {COLUMN("hop_width", INT, gpu.hop_width)},
    {COLUMN("hop_max_gen", INT, gpu.hop_max_gen)},
    {COLUMN("hop_max_width", INT, gpu.hop_max_width)},
    BEFORE_AND_AFTER("nvlink_errors", INT, gpu, nvlink_errors),
    BEFORE_AND_AFTER("nvlink_retries", INT, gpu, nvlink_retries),
    BEFORE_AND_AFTER("pcie_replays", INT, gpu, pcie_replays),
    {COLUMN("throttle", INT, gpu.throttle)},
    {COLUMN("other_processes", INT, gpu.other_processes)},
    {COLUMN("utilization", INT, gpu.utilization)},
    {COLUMN("fabric_ready", FLAG, gpu.fabric_ready)},
    {COLUMN("clique", TEXT, gpu.clique)},
    {COLUMN("iommu", TEXT, gpu.iommu)},
    {COLUMN("acs", FLAG, gpu.acs)},
    {COLUMN("reason", TEXT, gpu.reason)},
    {COLUMN("serial", TEXT, gpu.serial)},
    {COLUMN("module_id", INT, gpu.module_id)},
    {COLUMN("part_number", TEXT, gpu.part_number)},
    {COLUMN("bar1_bytes", INT, gpu.bar1_bytes)},
    {COLUMN("kernel_arch", INT, gpu.kernel_arch)},
    {COLUMN("integrated", FLAG, gpu.integrated)},
    HEALTH_COLUMNS("_before", gpu.before),
    HEALTH_COLUMNS("_after", gpu.after),
    {NAMED("ecc", gpu.ecc, p2p_ecc_mode_names)},
    {COLUMN("ecc_corrected_lifetime", INT, gpu.ecc_corrected_lifetime)},
    {COLUMN("ecc_uncorrected_lifetime", INT, gpu.ecc_uncorrected_lifetime)},
    {COLUMN("remapped_rows_corrected", INT, gpu.remapped_rows_corrected)},
    {COLUMN("remapped_rows_uncorrected", INT, gpu.remapped_rows_uncorrected)},
    {COLUMN("retired_pages", INT, gpu.retired_pages)},
    {COLUMN("memory_unrepairable", FLAG, gpu.memory_unrepairable)},
    {COLUMN("xids_watched", BOOL, gpu.xids_watched)},
    {COLUMN("sm_mhz_low", INT, gpu.sm_mhz_low)},
    {COLUMN("sm_mhz_high", INT, gpu.sm_mhz_high)},
    {COLUMN("sm_mhz_max", INT, gpu.sm_mhz_max)},
    {COLUMN("port", TEXT, gpu.port)},
    {COLUMN("nccl_network", TEXT, gpu.nccl_network)},
    {COLUMN("nccl_gpudirect", FLAG, gpu.nccl_gpudirect)},
    {COLUMN("filtered", BOOL, gpu.filtered)},
    {NAMED("start_error", gpu.start_error, p2p_start_error_names)},
    {COLUMN("vbios", TEXT, gpu.vbios)},
};
#undef LINE

#define LINE p2p_nvlink_line
static const p2p_column nvlink_columns[] = {
    {COLUMN("gpu", ENDPOINT, gpu), REQUIRED},
    {COLUMN("host", HOST, gpu)},
    {COLUMN("link", INT, link.number), REQUIRED},
    {NAMED("state_before", link.before.state, p2p_nvlink_state_names)},
    {NAMED("state_after", link.after.state, p2p_nvlink_state_names)},
    {COLUMN("gbs", REAL, link.gbs)},
    NVLINK_COUNTER("recoveries", RECOVERIES),
    NVLINK_COUNTER("replays", REPLAYS),
    NVLINK_COUNTER("crc_errors", CRC_ERRORS),
    NVLINK_COUNTER("failed_recoveries", FAILED_RECOVERIES),
    NVLINK_COUNTER("malformed_packets", MALFORMED_PACKETS),
    NVLINK_COUNTER("buffer_overruns", BUFFER_OVERRUNS),
    NVLINK_COUNTER("receive_errors", RECEIVE_ERRORS),
    NVLINK_COUNTER("remote_errors", REMOTE_ERRORS),
    NVLINK_COUNTER("general_errors", GENERAL_ERRORS),
    NVLINK_COUNTER("integrity_errors", INTEGRITY_ERRORS),
    NVLINK_COUNTER("effective_errors", EFFECTIVE_ERRORS),
    NVLINK_COUNTER("symbol_errors", SYMBOL_ERRORS),
    BEFORE_AND_AFTER("effective_ber", REAL, link, effective_ber),
    BEFORE_AND_AFTER("symbol_ber", REAL, link, symbol_ber),
    {NAMED("remote", link.remote, p2p_remote_names)},
    {COLUMN("remote_pci", TEXT, link.remote_pci)},
    {COLUMN("remote_link", INT, link.remote_link)},
};
#undef LINE

#define LINE p2p_port_line
static const p2p_column port_columns[] = {
    {COLUMN("host", HOST, host)},
    {COLUMN("port", TEXT, port.name), REQUIRED},
    {COLUMN("gpu", STRING, gpu)},
    {COLUMN("link_layer", TEXT, port.link_layer)},
    {NAMED("state_before", port.before.state, p2p_port_state_names)},
    {NAMED("state_after", port.after.state, p2p_port_state_names)},
    BEFORE_AND_AFTER("gbs", REAL, port, gbs),
    BEFORE_AND_AFTER("errors", INT, port, errors),
    BEFORE_AND_AFTER("link_downs", INT, port, link_downs),
    BEFORE_AND_AFTER("sent_bytes", INT, port, bytes.sent),
    BEFORE_AND_AFTER("received_bytes", INT, port, bytes.received),
    {COLUMN("model", TEXT, port.model)},
    {COLUMN("pci", TEXT, port.pci)},
    {COLUMN("pcie_gen", INT, port.pcie_gen)},
    {COLUMN("pcie_width", INT, port.pcie_width)},
    {COLUMN("pcie_max_gen", INT, port.pcie_max_gen)},
    {COLUMN("pcie_max_width", INT, port.pcie_max_width)},
    {COLUMN("numa_node", INT, port.numa_node)},
    {COLUMN("nearest_gpu", TEXT, port.nearest_gpu)},
    {NAMED("distance", port.distance, p2p_distance_names)},
};
#undef LINE

#define LINE p2p_xid_line
static const p2p_column xid_columns[] = {
    {COLUMN("gpu", ENDPOINT, gpu), REQUIRED}, {COLUMN("host", HOST, gpu)},
    {COLUMN("xid", INT, xid.code), REQUIRED}, {COLUMN("count", INT, xid.count), REQUIRED},
    {COLUMN("class", STRING, xid_class)},     {COLUMN("meaning", STRING, meaning)},
};
#undef LINE

#define LINE p2p_result_line
static const p2p_column result_columns[] = {
    {COLUMN("test", TEST, row.test), REQUIRED},
    {COLUMN("src", ENDPOINT, row.src), REQUIRED},
    {COLUMN("dst", ENDPOINT, row.dst), REQUIRED},
    {COLUMN("executor", ENDPOINT, row.executor)},
    {COLUMN("src_host", HOST, row.src)},
    {COLUMN("dst_host", HOST, row.dst)},
    {NAMED("path", row.path, p2p_path_names), REQUIRED},
    {COLUMN("bytes", INT, row.bytes)},
    {NAMED("unit", unit, p2p_unit_names)},
    {COLUMN("value", REAL, row.value)},
    {COLUMN("median", REAL, row.median)},
    {COLUMN("p10", REAL, row.p10)},
    {COLUMN("p90", REAL, row.p90)},
    {COLUMN("samples", COUNT, row.sample_count)},
    {COLUMN("expected", REAL, row.expected)},
    {NAMED("status", row.status, p2p_row_status_names), REQUIRED},
    {COLUMN("reason", TEXT, row.reason)},
    {NAMED("remark", row.remark, p2p_remark_names)},
    {COLUMN("p99", REAL, row.p99)},
    {COLUMN("precision", REAL, row.precision)},
    {NAMED("series", row.series, p2p_series_names)},
    {COLUMN("sms", INT, row.sms)},
    {COLUMN("working_set", INT, row.working_set)},
    {COLUMN("pending", BOOL, row.pending)},
    {COLUMN("rechecked", BOOL, row.rechecked)},
    {COLUMN("executor_host", HOST, row.executor)},
    {COLUMN("row", INT, number)},
    {NAMED("source", source, p2p_source_names), REQUIRED},
    {COLUMN("control", BOOL, row.control)},
    {COLUMN("op_ns", REAL, row.op_ns)},
    {COLUMN("src_port", TEXT, row.src_port)},
    {COLUMN("dst_port", TEXT, row.dst_port)},
    {COLUMN("ranks", INT, row.ranks)},
    {COLUMN("sm_mhz", INT, row.sm_mhz)},
    {COLUMN("cuda_error", INT, row.cuda_error)},
    {COLUMN("algorithm", TEXT, row.algorithm)},
};
#undef LINE

#define LINE p2p_link_line
static const p2p_column link_columns[] = {
    {COLUMN("src", ENDPOINT, src), REQUIRED},
    {COLUMN("dst", ENDPOINT, dst), REQUIRED},
    {COLUMN("src_host", HOST, src)},
    {COLUMN("dst_host", HOST, dst)},
    {NAMED("path", link.path, p2p_path_names), REQUIRED},
    {NAMED("distance", link.distance, p2p_distance_names)},
    {COLUMN("access", FLAG, link.access)},
    {COLUMN("atomics", FLAG, link.atomics)},
    {COLUMN("array_access", FLAG, link.array_access)},
    {COLUMN("performance_rank", INT, link.performance_rank)},
    {COLUMN("nvlinks", INT, link.nvlinks)},
    {COLUMN("reason", TEXT, link.reason)},
};
#undef LINE

#define LINE p2p_finding
static const p2p_column finding_columns[] = {
    {NAMED("severity", severity, p2p_severity_names), REQUIRED},
    {COLUMN("kind", TEXT, kind)},
    {COLUMN("subject", TEXT, subject)},
    {COLUMN("identity", TEXT, identity)},
    {COLUMN("evidence", TEXT, evidence)},
    {COLUMN("cause", TEXT, cause)},
    {COLUMN("advice", TEXT, advice)},
};
#undef LINE

/* clang-format off */
#define TRANSFER_COLUMNS                       \
    {COLUMN("test", TEST, test), REQUIRED},    \
    {COLUMN("src", ENDPOINT, src), REQUIRED},  \
    {COLUMN("dst", ENDPOINT, dst), REQUIRED},  \
    {COLUMN("executor", ENDPOINT, executor)},  \
    {COLUMN("src_host", HOST, src)},           \
    {COLUMN("dst_host", HOST, dst)}
/* clang-format on */

#define LINE p2p_curve
static const p2p_column curve_columns[] = {
    TRANSFER_COLUMNS,
    {COLUMN("executor_host", HOST, executor)},
    {NAMED("series", series, p2p_series_names), REQUIRED},
    {COLUMN("peak", REAL, peak)},
    {COLUMN("knee", REAL, knee)},
};
#undef LINE

#define LINE p2p_detail_line
static const p2p_column latency_columns[] = {
    {COLUMN("row", INT, number), REQUIRED},  TRANSFER_COLUMNS,
    {COLUMN("p1", REAL, distribution[0])},   {COLUMN("p10", REAL, distribution[1])},
    {COLUMN("p25", REAL, distribution[2])},  {COLUMN("p50", REAL, distribution[3])},
    {COLUMN("p75", REAL, distribution[4])},  {COLUMN("p90", REAL, distribution[5])},
    {COLUMN("p95", REAL, distribution[6])},  {COLUMN("p99", REAL, distribution[7])},
    {COLUMN("p100", REAL, distribution[8])},
};
_Static_assert(P2P_PERCENTILE_COUNT == 9, "latency.csv has a column for each percentile");

static const p2p_column sample_columns[] = {
    {COLUMN("row", INT, number), REQUIRED},          TRANSFER_COLUMNS,
    {COLUMN("seconds", REAL, sample.seconds)},       {COLUMN("value", REAL, sample.value)},
    {COLUMN("superseded", BOOL, sample.superseded)},
};
#undef LINE

#define LINE p2p_health_line
static const p2p_column health_columns[] = {
    {COLUMN("seconds", REAL, reading.seconds), REQUIRED},
    {COLUMN("gpu", ENDPOINT, gpu), REQUIRED},
    {COLUMN("host", HOST, gpu)},
    {COLUMN("throttle", INT, reading.throttle)},
    {COLUMN("temperature", INT, reading.temperature)},
    {COLUMN("nvlink_errors", INT, reading.health.nvlink_errors)},
    {COLUMN("nvlink_retries", INT, reading.health.nvlink_retries)},
    {COLUMN("pcie_replays", INT, reading.health.pcie_replays)},
    HEALTH_COLUMNS("", reading.health),
    {COLUMN("sm_mhz", INT, reading.sm_mhz)},
};
#undef LINE

#define LINE p2p_limit
static const p2p_column limit_columns[] = {
    {COLUMN("test", TEST, test)},
    {COLUMN("src", ENDPOINT, src)},
    {COLUMN("dst", ENDPOINT, dst)},
    {NAMED("path", path, p2p_path_names)},
    {NAMED("scope", scope, p2p_scope_names)},
    {COLUMN("min", REAL, min)},
    {COLUMN("max", REAL, max)},
    {COLUMN("model", TEXT, model)},
    {COLUMN("note", TEXT, note)},
};
#undef LINE

#define LINE p2p_test
static const p2p_column test_columns[] = {
    {COLUMN("test", STRING, name)},
    {COLUMN("description", STRING, help)},
};
#undef LINE

static void each_fact(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    p2p_label key, value;
    P2P_TEXT(value.text, "%d", P2P_FORMAT_VERSION);
    visit(&(p2p_fact_line){P2P_KEY_FORMAT, value.text}, context);
    visit(&(p2p_fact_line){P2P_KEY_SOURCE, p2p_source_names[run->source]}, context);
    visit(&(p2p_fact_line){P2P_KEY_SUMMARY, run->summary}, context);
    for (size_t i = 0; i < run->fact_count; i++)
        visit(&(p2p_fact_line){run->facts[i].key, run->facts[i].value}, context);
    for (const p2p_csv_table *table = p2p_csv_tables; table < p2p_csv_tables + P2P_CSV_COUNT;
         table++) {
        if (table == &p2p_csv_tables[P2P_CSV_RUN] || table == &p2p_csv_tables[P2P_CSV_TESTS])
            continue;
        P2P_TEXT(key.text, P2P_KEY_ROWS "%s", table->name);
        P2P_TEXT(value.text, "%zu", p2p_csv_table_line_count(table, run));
        visit(&(p2p_fact_line){key.text, value.text}, context);
    }
    P2P_TEXT(value.text, "%zu", p2p_run_warning_count(run));
    visit(&(p2p_fact_line){P2P_KEY_WARNINGS, value.text}, context);
    /* Last, so that a file that is cut short has no verdict. */
    visit(&(p2p_fact_line){P2P_KEY_VERDICT, p2p_verdict_names[run->verdict]}, context);
}

#define TABLE(title, list, each, most)                                                        \
    .name = (title), .columns = (list), .column_count = P2P_COUNT(list), .each_line = (each), \
    .max_lines = (most)

const p2p_csv_table p2p_csv_tables[P2P_CSV_COUNT] = {
    [P2P_CSV_RUN] = {TABLE("run", run_columns, each_fact, 1000), .always = true},
    [P2P_CSV_HOSTS] = {TABLE("hosts", host_columns, p2p_each_host, P2P_MAX_GPUS),
                       .dispensable = true},
    [P2P_CSV_DEVICES] = {TABLE("devices", device_columns, p2p_each_device, P2P_MAX_GPUS),
                         .always = true},
    [P2P_CSV_RESULTS] = {TABLE("results", result_columns, p2p_each_result, 1000000),
                         .always = true},
    [P2P_CSV_LINKS] = {TABLE("links", link_columns, p2p_each_link, 1 << 20), .always = true},
    [P2P_CSV_NVLINKS] = {TABLE("nvlinks", nvlink_columns, p2p_each_nvlink,
                               (size_t)P2P_MAX_GPUS *P2P_MAX_NVLINKS)},
    [P2P_CSV_XIDS] = {TABLE("xids", xid_columns, p2p_each_xid, (size_t)P2P_MAX_GPUS *P2P_MAX_XIDS)},
    [P2P_CSV_PORTS] = {TABLE("ports", port_columns, p2p_each_port,
                             (size_t)P2P_MAX_GPUS *P2P_MAX_PORTS)},
    [P2P_CSV_FINDINGS] = {TABLE("findings", finding_columns, p2p_each_finding, 20000),
                          .always = true, .dispensable = true},
    [P2P_CSV_CURVES] = {TABLE("curves", curve_columns, p2p_each_curve, 1000000),
                        .dispensable = true},
    [P2P_CSV_LATENCY] = {TABLE("latency", latency_columns, p2p_each_distribution, 1000000),
                         .dispensable = true},
    [P2P_CSV_SAMPLES] = {TABLE("samples", sample_columns, p2p_each_sample, 10000000),
                         .always = true, .dispensable = true},
    [P2P_CSV_SOAK] = {TABLE("soak", sample_columns, p2p_each_soak_sample, 10000000)},
    [P2P_CSV_HEALTH] = {TABLE("health", health_columns, p2p_each_reading, 2000000)},
    [P2P_CSV_LIMITS] = {TABLE("limits", limit_columns, p2p_each_limit, 10000)},
    [P2P_CSV_TESTS] = {TABLE("tests", test_columns, p2p_each_test, 0)},
};

static void count_line(const void *line, void *count)
{
    (void)line;
    ++*(size_t *)count;
}

size_t p2p_csv_table_line_count(const p2p_csv_table *table, const p2p_run *run)
{
    size_t count = 0;
    table->each_line(run, count_line, &count);
    return count;
}

typedef struct writer {
    FILE *out;
    const p2p_csv_table *table;
    const p2p_machine *machine;
} writer;

static void write_line(const void *line, void *context)
{
    const writer *w = context;
    p2p_label scratch;
    for (size_t c = 0; c < w->table->column_count; c++)
        p2p_csv_write(w->out, p2p_column_get(&w->table->columns[c], line, w->machine, &scratch),
                      c + 1 == w->table->column_count);
}

void p2p_csv_table_write(FILE *out, const p2p_csv_table *table, const p2p_run *run)
{
    for (size_t c = 0; c < table->column_count; c++)
        p2p_csv_write(out, p2p_text_cell(table->columns[c].name), c + 1 == table->column_count);
    table->each_line(run, write_line, &(writer){out, table, &run->machine});
}

p2p_status p2p_csv_table_path(p2p_file_name *path, const char *dir, p2p_csv_table_id id)
{
    size_t length = strlen(dir);
    if (length == 0)
        return p2p_fail(P2P_ERR_USAGE, "the name of the run's folder is empty");
    int needed = snprintf(path->text, sizeof path->text, "%s%s%s.csv", dir,
                          dir[length - 1] == '/' ? "" : "/", p2p_csv_tables[id].name);
    if (needed < 0 || (size_t)needed >= sizeof path->text)
        return p2p_fail(P2P_ERR_USAGE, "the path '%.60s...' is too long", dir);
    return P2P_OK;
}
