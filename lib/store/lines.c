#include "store/lines.h"

#include <math.h>
#include <string.h>

void p2p_each_host(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (size_t i = 0; i < run->machine.host_count; i++) {
        const p2p_host *host = &run->machine.hosts[i];
        char nodes[P2P_MAX_NUMA_NODES * sizeof " -2147483648"] = "";
        for (int n = 0; n < host->numa_count; n++)
            P2P_TEXT_ADD(nodes, " ", "%d", host->numa_nodes[n]);
        visit(&(p2p_host_line){*host, nodes}, context);
    }
}

void p2p_each_device(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (size_t i = 0; i < run->machine.gpu_count; i++) {
        const p2p_gpu *gpu = &run->machine.gpus[i];
        visit(&(p2p_device_line){p2p_gpu_endpoint(gpu), *gpu}, context);
    }
}

void p2p_each_nvlink(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (size_t slot = 0; slot < run->machine.gpu_count; slot++) {
        const p2p_gpu *gpu = &run->machine.gpus[slot];
        for (int i = 0; i < gpu->nvlink_count; i++)
            visit(&(p2p_nvlink_line){p2p_gpu_endpoint(gpu), gpu->nvlinks[i]}, context);
    }
}

void p2p_each_xid(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (size_t slot = 0; slot < run->machine.gpu_count; slot++) {
        const p2p_gpu *gpu = &run->machine.gpus[slot];
        for (const p2p_xid *xid = gpu->xids; xid < gpu->xids + gpu->xid_count; xid++)
            visit(&(p2p_xid_line){p2p_gpu_endpoint(gpu), *xid,
                                  p2p_xid_class_names[p2p_xid_class_of(xid->code)],
                                  p2p_xid_meaning(xid->code)},
                  context);
    }
}

void p2p_each_port(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    const p2p_machine *machine = &run->machine;
    for (int h = 0; h < (int)machine->host_count; h++) {
        for (int i = 0; i < machine->hosts[h].port_count; i++) {
            const p2p_port *port = &machine->hosts[h].ports[i];
            int slot = p2p_port_gpu(machine, h, port);
            p2p_label gpu = {""};
            if (slot >= 0)
                gpu = p2p_endpoint_label(p2p_gpu_endpoint(&machine->gpus[slot]));
            visit(&(p2p_port_line){{P2P_END_NUMA, h, 0}, *port, gpu.text}, context);
        }
    }
}

void p2p_each_result(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        visit(&(p2p_result_line){(int)i + 1, p2p_test_unit(row->test), run->source, *row}, context);
    }
}

void p2p_each_link(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    const p2p_machine *machine = &run->machine;
    int count = machine->links ? (int)machine->gpu_count : 0;
    for (int a = 0; a < count; a++)
        for (int b = 0; b < count; b++)
            if (a != b && p2p_machine_holds_link(machine, a, b))
                visit(&(p2p_link_line){p2p_gpu_endpoint(&machine->gpus[a]),
                                       p2p_gpu_endpoint(&machine->gpus[b]),
                                       *p2p_machine_link(machine, a, b)},
                      context);
}

void p2p_each_finding(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (size_t i = 0; i < run->finding_count; i++)
        visit(&run->findings[i], context);
}

void p2p_each_curve(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (size_t i = 0; i < run->curve_count; i++)
        visit(&run->curves[i], context);
}

static p2p_detail_line detail_of(const p2p_run *run, size_t index)
{
    const p2p_row *row = &run->rows[index];
    return (p2p_detail_line){.number = (int)index + 1,
                             .test = row->test,
                             .src = row->src,
                             .dst = row->dst,
                             .executor = row->executor};
}

void p2p_each_distribution(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (size_t i = 0; i < run->row_count; i++) {
        if (isnan(run->rows[i].distribution[0]))
            continue;
        p2p_detail_line line = detail_of(run, i);
        memcpy(line.distribution, run->rows[i].distribution, sizeof line.distribution);
        visit(&line, context);
    }
}

static void visit_samples(const p2p_run *run, bool soak, p2p_line_visitor *visit, void *context)
{
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        if ((row->series == P2P_SERIES_SOAK) != soak)
            continue;
        p2p_detail_line line = detail_of(run, i);
        for (size_t s = 0; s < row->samples_kept; s++) {
            line.sample = row->samples[s];
            visit(&line, context);
        }
    }
}

void p2p_each_sample(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    visit_samples(run, false, visit, context);
}

void p2p_each_soak_sample(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    visit_samples(run, true, visit, context);
}

void p2p_each_reading(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (size_t i = 0; i < run->reading_count; i++) {
        const p2p_reading *reading = &run->readings[i];
        visit(&(p2p_health_line){p2p_gpu_endpoint(&run->machine.gpus[reading->slot]), *reading},
              context);
    }
}

void p2p_each_limit(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (size_t i = 0; i < run->limit_count; i++)
        visit(&run->limits[i], context);
}

void p2p_each_test(const p2p_run *run, p2p_line_visitor *visit, void *context)
{
    for (const p2p_test *test = p2p_tests; test < p2p_tests + p2p_test_count; test++) {
        size_t i = 0;
        while (i < run->row_count && run->rows[i].test != test)
            i++;
        if (i < run->row_count)
            visit(test, context);
    }
}
