/* What each figure should be, given its link, and how far below that is a fault. */
#include "verdict/inquiry.h"

#include <math.h>

typedef enum method {
    COPY,
    KERNEL,
    COPY_TWO_WAY,
    KERNEL_TWO_WAY, /* and the kernels for which nothing is published: duplex and TMA */
    METHOD_COUNT
} method;

typedef struct rule {
    double efficiency;              /* of the nominal rate; for NVLink, of the product's figure */
    double bad, doubtful;           /* shares of what is expected */
    double like_bad, like_doubtful; /* shares of what like rows reach */
} rule;

/* docs/findings.md gives the published figures behind each number. */
static const rule rules[P2P_ROUTE_COUNT][METHOD_COUNT] = {
    /* clang-format off */
    [P2P_ROUTE_LOCAL] =        {{0.45, 0.40, 0,    0.60,  0.85},  {0.93, 0.50, 0, 0.60,  0.85},
                               {0.45, 0.40, 0,    0.60,  0},     {0.85, 0.40, 0, 0.60,  0}},
    [P2P_ROUTE_HOST_PCIE] =    {{0.88, 0.50, 0.65, 0.70,  0},     {0.80, 0.40, 0, 0.55,  0},
                               {0.55, 0.35, 0,    0.55,  0},     {0.60, 0.30, 0, 0.50,  0}},
    [P2P_ROUTE_HOST_C2C] =     {{1.00, 0.45, 0,    0.70,  0},     {1.00, 0.35, 0, 0.55,  0},
                               {0.70, 0.30, 0,    0.55,  0},     {0.70, 0.25, 0, 0.50,  0}},
    [P2P_ROUTE_STAGED] =       {{0.65, 0.58, 0,    0.65,  0},     {0.65, 0.40, 0, 0.50,  0},
                               {0.35, 0.45, 0,    0.45,  0},     {0.35, 0.40, 0, 0.45,  0}},
    [P2P_ROUTE_DETOUR] =       {{0.65, 0.30, 0,    0.30,  0}},
    [P2P_ROUTE_UNKNOWN] =      {{0.70, 0.35, 0,    0.60,  0},     {0.65, 0.25, 0, 0.50,  0},
                               {0.70, 0.25, 0,    0.60,  0},     {0.60, 0.20, 0, 0.50,  0}},
    [P2P_ROUTE_NVLINK] =       {{1.00, 0.85, 0,    0.935, 0.955}, {0.93, 0.65, 0, 0.935, 0.955},
                               {0.95, 0.65, 0,    0.70,  0},     {0.88, 0.40, 0, 0.70,  0}},
    [P2P_ROUTE_PCIE] =         {{0.70, 0.35, 0,    0.60,  0},     {0.65, 0.25, 0, 0.50,  0},
                               {0.70, 0.25, 0,    0.60,  0},     {0.60, 0.20, 0, 0.50,  0}},
    [P2P_ROUTE_PCIE_SOCKETS] = {{0.60, 0.45, 0,    0.75,  0},     {0.55, 0.30, 0, 0.65,  0},
                               {0.60, 0.35, 0,    0.65,  0},     {0.50, 0.20, 0, 0.55,  0}},
    [P2P_ROUTE_PCIE_ROOT] =    {{0.80, 0.45, 0,    0.75,  0},     {0.75, 0.30, 0, 0.65,  0},
                               {0.75, 0.35, 0,    0.65,  0},     {0.65, 0.20, 0, 0.55,  0}},
    [P2P_ROUTE_PCIE_SWITCH] =  {{0.84, 0.65, 0,    0.88,  0},     {0.78, 0.45, 0, 0.85,  0},
                               {0.80, 0.45, 0,    0.75,  0},     {0.70, 0.30, 0, 0.70,  0}},
    /* clang-format on */
};

#define UNPUBLISHED_EFFICIENCY 0.85 /* the lowest of the published NVLink products */
#define OLD_PCIE_EFFICIENCY 0.8     /* Gen3 peers reach 0.65 where later ones reach 0.84 */
#define OLD_PCIE_GBS 16

/* Starting a transfer takes 3 to 11 us in published figures. The floor allows for twice that. */
#define START_NS 3e3
#define SLOW_START_NS 20e3
#define BRIEF_NS 50e3
#define START_SPREAD_NS 10e3 /* by how much that may differ between pairs */

/* Each of these lowers a threshold where its circumstance applies. */
#define SLACK_START_UP 0.5    /* start-up costs, which vary, outweigh the link */
#define SLACK_UNPUBLISHED 0.8 /* no figures are published for this product */
#define SLACK_PCIE_READ 0.75  /* reads over PCIe wait for replies */
#define SLACK_FAR 0.5         /* host memory of another NUMA node */
#define SLACK_SHARED_HOST 0.8 /* other guests use the host's memory and links */
#define SLACK_SWEEP 0.8       /* many points of a noisy path, each of few samples */
#define SLACK_STAGING 0.6     /* half the usual staged rate, or both legs on one uplink */
#define SLACK_NEIGHBOURS 0.8  /* staged pairs that may share an uplink, beside others */
#define SLACK_COLD 0.8        /* the CUDA sample has no warm-up: its first cell reads lowest */
#define SLACK_DIAGONAL 0.6    /* and one of its local copies may read under half of the others */

/* The sample times a few milliseconds once, so the faster the link, the more its cells differ:
 * by 5% on A100 and by 8% on H100, on nodes that are flat in nvbandwidth. */
#define SLACK_CUDA_SAMPLE 0.98
#define SLACK_CUDA_SAMPLE_FAST 0.955
#define FAST_NVLINK_GBS 300

#define LIKE_BAD_UNMODELLED 0.5 /* atomics and multicast */
#define REVERSE_SHARE 0.6       /* a healthy pair's directions differ by 18%, or 35% if staged */
#define STAGED_SHARE 0.55       /* healthy peer copies reach 0.71 of the staged one or more */
#define STAGED_DOUBTFUL_SHARE 0.65
#define GPU_SHARE 0.55 /* wiring sets the rate of a pair, but not of all the pairs of a GPU */
#define GPU_DOUBTFUL_SHARE 0.75 /* on a board, each GPU's best staged copy is within 4% */
#define FULL_LINK_SHARE 0.3     /* a card in an x8 slot, or on a host a generation older, has 0.5 */
#define MAX_LATENCY_NS 1e6      /* healthy ones are below 100 us; one faulty machine has 49 ms */

static method method_of(const p2p_test *test)
{
    const p2p_op_traits *op = &p2p_ops[test->op];
    if (op->kernel)
        return p2p_test_is_two_way(test) || op->min_compute_capability > 0 ? KERNEL_TWO_WAY
                                                                           : KERNEL;
    return p2p_test_is_two_way(test) ? COPY_TWO_WAY : COPY;
}

static int gpu_of(const p2p_row_view *view)
{
    return view->src >= 0 ? view->src : view->dst;
}

static p2p_route_class pcie_lane(const p2p_inquiry *inquiry, int from, int to)
{
    p2p_distance distance = p2p_link_of(inquiry, from, to)->distance;
    if (p2p_share_a_switch(inquiry, from, to))
        return P2P_ROUTE_PCIE_SWITCH;
    if (distance == P2P_DISTANCE_UNKNOWN || inquiry->machine->gpus[from].virtualized == 1)
        return P2P_ROUTE_PCIE;
    return distance == P2P_DISTANCE_SYS ? P2P_ROUTE_PCIE_SOCKETS : P2P_ROUTE_PCIE_ROOT;
}

static void place_pair(const p2p_inquiry *inquiry, p2p_row_view *view)
{
    const p2p_gpu_view *src = &inquiry->gpus[view->src], *dst = &inquiry->gpus[view->dst];
    p2p_path direct = p2p_route_of(inquiry, view->src, view->dst)->path;
    p2p_path path = view->row->path == P2P_PATH_UNKNOWN ? direct : view->row->path;
    if (path == P2P_PATH_LOCAL || direct == P2P_PATH_LOCAL) /* ranks that share a GPU take turns */
        return;
    view->nominal_gbs = fmin(src->host_gbs, dst->host_gbs);
    if (p2p_ops[view->row->test->op].staged && direct != P2P_PATH_STAGED) {
        view->lane = P2P_ROUTE_DETOUR;
    } else if (p2p_path_is_nvlink(path)) {
        view->lane = P2P_ROUTE_NVLINK;
        view->nominal_gbs = p2p_nvlink_nominal_gbs(inquiry, view->src, view->dst);
    } else if (path == P2P_PATH_STAGED) {
        view->lane = P2P_ROUTE_STAGED;
    } else if (path == P2P_PATH_PCIE) {
        view->lane = pcie_lane(inquiry, view->src, view->dst);
        if (view->lane == P2P_ROUTE_PCIE_SWITCH)
            view->nominal_gbs = fmin(src->slot_gbs, dst->slot_gbs);
    } else {
        view->lane = P2P_ROUTE_UNKNOWN;
    }
    if (view->lane != P2P_ROUTE_NVLINK && (src->c2c || dst->c2c))
        view->nominal_gbs = NAN;
}

static void place_host(const p2p_inquiry *inquiry, p2p_row_view *view)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[gpu_of(view)];
    const p2p_gpu_view *known = &inquiry->gpus[gpu_of(view)];
    int node = view->src < 0 ? view->row->src.index : view->row->dst.index;
    if (inquiry->run->source != P2P_SOURCE_IMPORTED)
        view->far = gpu->numa_node >= 0 ? node != gpu->numa_node
                                        : inquiry->machine->hosts[gpu->host].numa_count > 1;
    view->lane = known->c2c ? P2P_ROUTE_HOST_C2C : P2P_ROUTE_HOST_PCIE;
    if (!known->c2c)
        view->nominal_gbs = known->host_gbs;
    else if (known->product && known->product->c2c_gbs > 0 && !view->far)
        view->nominal_gbs = known->product->c2c_gbs;
}

/* A row between one GPU and all others: a fan's total, or a multicast. */
static void place_fan(const p2p_inquiry *inquiry, p2p_row_view *view)
{
    int slot = gpu_of(view), peer = slot == 0 ? 1 : 0;
    if (!inquiry->gpus[slot].on_switch || peer >= inquiry->gpu_count)
        return;
    view->lane = P2P_ROUTE_NVLINK;
    if (p2p_row_is_total(view->row))
        view->nominal_gbs = p2p_nvlink_nominal_gbs(inquiry, slot, peer);
}

static void place(const p2p_inquiry *inquiry, p2p_row_view *view)
{
    if (gpu_of(view) < 0 || p2p_ops[view->row->test->op].pageable)
        return;
    const p2p_gpu *gpu = &inquiry->machine->gpus[gpu_of(view)];
    /* MIG gives a slice of the memory, and confidential computing encrypts every transfer. */
    if (gpu->confidential == 1 || (gpu->mig == 1 && view->scope == P2P_SCOPE_LOCAL))
        return;
    if (view->scope == P2P_SCOPE_LOCAL) {
        view->lane = P2P_ROUTE_LOCAL;
        view->nominal_gbs = gpu->memory_gbs;
    } else if (view->scope == P2P_SCOPE_HOST) {
        place_host(inquiry, view);
    } else if (p2p_view_is_pair(view)) {
        place_pair(inquiry, view);
    } else {
        place_fan(inquiry, view);
    }
}

static bool is_pcie_peer(p2p_route_class lane)
{
    return lane >= P2P_ROUTE_PCIE;
}

static bool is_staged(p2p_route_class lane)
{
    return lane == P2P_ROUTE_STAGED || lane == P2P_ROUTE_DETOUR;
}

static double published_efficiency(const p2p_inquiry *inquiry, const p2p_row_view *view)
{
    const p2p_product *product = inquiry->gpus[gpu_of(view)].product;
    return product ? product->copy_efficiency : 0;
}

static double peak_gbs(const p2p_inquiry *inquiry, const p2p_row_view *view, const rule *applied)
{
    double peak = view->nominal_gbs * applied->efficiency;
    if (view->lane == P2P_ROUTE_NVLINK) {
        double efficiency = published_efficiency(inquiry, view);
        return peak * (efficiency > 0 ? efficiency : UNPUBLISHED_EFFICIENCY);
    }
    return is_pcie_peer(view->lane) && view->nominal_gbs < OLD_PCIE_GBS ? peak * OLD_PCIE_EFFICIENCY
                                                                        : peak;
}

/* A GB/s is a byte in a nanosecond. */
static double after_start_up(double gbs, int64_t bytes, double start_ns)
{
    return bytes > 0 ? (double)bytes / ((double)bytes / gbs + start_ns) : gbs;
}

typedef struct circumstances {
    bool ungated, cuda_sample, small_buffer;
} circumstances;

/* What lowers every threshold of a row. */
static double slack_of(const p2p_inquiry *inquiry, const p2p_row_view *view, circumstances run)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[gpu_of(view)];
    double slack = view->far ? SLACK_FAR : 1;
    if (run.ungated)
        slack *= SLACK_START_UP;
    if ((view->scope == P2P_SCOPE_HOST || is_staged(view->lane)) && gpu->virtualized == 1)
        slack *= SLACK_SHARED_HOST;
    if (view->row->series == P2P_SERIES_SIZE && view->lane != P2P_ROUTE_NVLINK)
        slack *= SLACK_SWEEP;
    if (run.cuda_sample && view->src == 0 && view->dst == 1 && view->lane == P2P_ROUTE_NVLINK)
        slack *= SLACK_COLD;
    return slack;
}

static bool may_stage_slowly(const p2p_inquiry *inquiry, const p2p_row_view *view)
{
    return p2p_share_a_switch(inquiry, view->src, view->dst) ||
           p2p_link_of(inquiry, view->src, view->dst)->distance == P2P_DISTANCE_UNKNOWN ||
           p2p_product_may_stage_slowly(inquiry->gpus[view->src].product) ||
           p2p_product_may_stage_slowly(inquiry->gpus[view->dst].product);
}

/* What lowers only the floor under it. */
static double floor_slack_of(const p2p_inquiry *inquiry, const p2p_row_view *view)
{
    if (is_staged(view->lane))
        return view->lane == P2P_ROUTE_DETOUR || may_stage_slowly(inquiry, view) ? SLACK_STAGING
                                                                                 : 1;
    if (view->lane == P2P_ROUTE_NVLINK && published_efficiency(inquiry, view) == 0)
        return SLACK_UNPUBLISHED;
    bool reads = p2p_ops[view->row->test->op].executor == P2P_SIDE_DST;
    return is_pcie_peer(view->lane) && reads ? SLACK_PCIE_READ : 1;
}

/* What lowers only the share that it must reach of similar links. */
static double like_slack_of(const p2p_inquiry *inquiry, const p2p_row_view *view, circumstances run)
{
    if (view->lane == P2P_ROUTE_STAGED &&
        p2p_link_of(inquiry, view->src, view->dst)->distance == P2P_DISTANCE_UNKNOWN)
        return SLACK_NEIGHBOURS;
    if (run.cuda_sample && view->lane == P2P_ROUTE_LOCAL)
        return SLACK_DIAGONAL;
    if (!run.cuda_sample || view->lane != P2P_ROUTE_NVLINK)
        return 1;
    return view->row->value > FAST_NVLINK_GBS ? SLACK_CUDA_SAMPLE_FAST : SLACK_CUDA_SAMPLE;
}

static void compare_with_staged(const p2p_inquiry *inquiry, p2p_row_view *view)
{
    const p2p_row *row = view->row;
    if (!p2p_view_is_pair(view) || view->lane == P2P_ROUTE_STAGED ||
        row->test->op != P2P_OP_COPY_PUSH || row->series != P2P_SERIES_NONE)
        return;
    double staged = p2p_route_of(inquiry, view->src, view->dst)->staged_gbs;
    p2p_view_grade(view, P2P_BASIS_STAGED, row->value, staged,
                   (p2p_marks){STAGED_SHARE * staged, STAGED_DOUBTFUL_SHARE * staged});
}

/* The nominal rate of a GPU's own generation at full width, if it is a card whose link is known
 * only from its figures; else NAN. */
static double full_link_gbs(const p2p_inquiry *inquiry, int slot)
{
    const p2p_gpu_view *gpu = &inquiry->gpus[slot];
    bool card = gpu->product && !p2p_product_on_board(gpu->product);
    return card && gpu->pcie_inferred ? p2p_pcie_gbs(gpu->product->pcie_gen, 16) : NAN;
}

/* A link that follows from the figures always suits them. A narrow slot may be by design, so what
 * is far below the card's own link is only in doubt. */
static void compare_with_full_link(const p2p_inquiry *inquiry, p2p_row_view *view,
                                   const rule *applied, double slack)
{
    const p2p_row *row = view->row;
    double one = full_link_gbs(inquiry, gpu_of(view));
    double other = view->dst >= 0 ? full_link_gbs(inquiry, view->dst) : one;
    if (isnan(one) || isnan(other) || p2p_ops[row->test->op].kernel ||
        view->lane == P2P_ROUTE_LOCAL || view->lane == P2P_ROUTE_NVLINK)
        return;
    double peak = fmin(one, other) * applied->efficiency;
    double lowest = after_start_up(peak, row->bytes, SLOW_START_NS) * slack * FULL_LINK_SHARE;
    p2p_view_grade(view, P2P_BASIS_FULL_LINK, row->value, peak, (p2p_marks){0, lowest});
}

static void compare_with_link(const p2p_inquiry *inquiry, p2p_row_view *view, const rule *applied,
                              circumstances run)
{
    const p2p_row *row = view->row;
    double peak = peak_gbs(inquiry, view, applied), slack = slack_of(inquiry, view, run);
    double floor_slack = slack * floor_slack_of(inquiry, view);
    double lowest = after_start_up(peak, row->bytes, SLOW_START_NS);
    p2p_marks marks = {lowest * applied->bad * floor_slack, lowest * applied->doubtful * slack};
    if (run.small_buffer && row->bytes <= 0) {
        /* What even the smallest size would reach is a fault, and what lies between in doubt. */
        marks.doubtful = fmax(marks.doubtful, marks.bad);
        marks.bad *= after_start_up(peak, P2P_SMALLEST_JUDGED_BYTES, SLOW_START_NS) / peak;
    }
    p2p_view_grade(view, P2P_BASIS_LINK, row->value, after_start_up(peak, row->bytes, START_NS),
                   marks);
    compare_with_full_link(inquiry, view, applied, floor_slack);
}

/* Sets the shares that like.c holds the row to. */
static void set_like_shares(const p2p_inquiry *inquiry, p2p_row_view *view, const rule *applied,
                            double slack, double like_slack)
{
    view->like_bad = applied->like_bad * slack * like_slack;
    view->like_doubtful = applied->like_doubtful * slack * like_slack;
    if (view->row->test->pattern == P2P_PATTERN_MULTICAST) {
        view->like_bad = LIKE_BAD_UNMODELLED * slack;
        view->like_doubtful = 0;
    }
    view->reverse_bad = fmin(view->like_bad / like_slack, REVERSE_SHARE);
    /* A card's narrow slot may be by design, and matters little if its peers have other paths. */
    if (view->lane != P2P_ROUTE_DETOUR || p2p_product_on_board(inquiry->gpus[view->src].product))
        view->gpu_bad = GPU_SHARE * slack;
    if (view->lane == P2P_ROUTE_DETOUR)
        view->gpu_doubtful = (view->gpu_bad > 0 ? GPU_DOUBTFUL_SHARE : GPU_SHARE) * slack;
}

static void grade_rate(const p2p_inquiry *inquiry, p2p_row_view *view, circumstances run)
{
    p2p_row *row = view->row;
    const rule *applied = &rules[view->lane][method_of(row->test)];
    double peak = peak_gbs(inquiry, view, applied), slack = slack_of(inquiry, view, run);
    double moving_ns = (double)row->bytes / fmax(peak, row->value);
    bool brief = row->bytes > 0 && moving_ns < BRIEF_NS;
    if (!brief && !view->far)
        view->alone_gbs = after_start_up(peak, row->bytes, START_NS);
    if (p2p_test_is_collective(row->test) || row->series == P2P_SERIES_SOAK)
        return;

    if (view->lane != P2P_ROUTE_UNKNOWN && view->lane != P2P_ROUTE_DETOUR)
        row->expected = view->alone_gbs;
    if (brief || (row->series == P2P_SERIES_SIZE && row->bytes > 0))
        slack *= fmax(SLACK_START_UP, moving_ns / (moving_ns + START_SPREAD_NS));
    set_like_shares(inquiry, view, applied, slack, like_slack_of(inquiry, view, run));
    compare_with_staged(inquiry, view);
    compare_with_link(inquiry, view, applied, run);
}

void p2p_grade_against_links(p2p_inquiry *inquiry)
{
    circumstances run = {.ungated = p2p_run_fact(inquiry->run, P2P_FACT_UNGATED) != NULL,
                         .cuda_sample = p2p_run_is_cuda_sample(inquiry->run),
                         .small_buffer = p2p_run_fact(inquiry->run, P2P_FACT_SMALL_BUFFER) != NULL};
    for (size_t i = 0; i < inquiry->row_count; i++) {
        p2p_row_view *view = &inquiry->rows[i];
        if (!p2p_view_is_measured(view) || view->row->remark == P2P_REMARK_ONE_WINDOW)
            continue;
        place(inquiry, view);
        if (view->lane == P2P_ROUTE_NONE)
            continue;
        const p2p_row *row = view->row;
        p2p_unit unit = p2p_test_unit(row->test);
        if (p2p_view_shows_rate(view))
            grade_rate(inquiry, view, run);
        else if (unit == P2P_UNIT_GOPS && view->lane == P2P_ROUTE_NVLINK)
            view->like_bad = view->reverse_bad = LIKE_BAD_UNMODELLED;
        else if (unit == P2P_UNIT_NS && view->scope != P2P_SCOPE_LOCAL &&
                 row->test->pattern == P2P_PATTERN_PAIRS && row->value > MAX_LATENCY_NS)
            p2p_view_mark(view, P2P_GRADE_BAD, P2P_BASIS_LATENCY, row->value, MAX_LATENCY_NS);
    }
}
