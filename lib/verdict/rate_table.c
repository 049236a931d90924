#include "verdict/rate_table.h"

const p2p_route_rates p2p_rate_table[P2P_ROUTE_COUNT] = {
    [P2P_ROUTE_LOCAL] =
        {
            .name = "Local",
            .low = 0.70,
            .copy = {.efficiency = 0.45, .floor = 0.40, .similar = 0.70, .similar_warn = 0.85},
            .kernel = {.efficiency = 0.93,
                       .floor = 0.50,
                       .floor_warn = 0.80,
                       .similar = 0.70,
                       .similar_warn = 0.85},
            .two_way_copy = {.efficiency = 0.45, .floor = 0.40, .similar = 0.60},
            .other_kernel = {.efficiency = 0.85, .floor = 0.40, .similar = 0.60},
            .source = "Copies 0.45 and kernels 0.95 of nominal on this project's H100; copies on "
                      "H20 only 0.23 ([nvbandwidth#48])",
        },
    [P2P_ROUTE_HOST_PCIE] =
        {
            .name = "Host, PCIe",
            .low = 0.60,
            .copy = {.efficiency = 0.88,
                     .floor = 0.50,
                     .floor_warn = 0.65,
                     .similar = 0.70,
                     .similar_warn = 0.80},
            .kernel = {.efficiency = 0.80, .floor = 0.40, .similar = 0.55},
            .two_way_copy = {.efficiency = 0.55, .floor = 0.35, .similar = 0.55},
            .other_kernel = {.efficiency = 0.60, .floor = 0.30, .similar = 0.50},
            .source = "Copies 0.83 to 0.91 of nominal; kernel reads 35 to 51 GB/s on Gen5; two-way "
                      "34 beside 50 ([h800], [nvbandwidth#24])",
        },
    [P2P_ROUTE_HOST_C2C] =
        {
            .name = "Host, C2C",
            .low = 0.60,
            .copy = {.efficiency = 1.00, .floor = 0.45, .similar = 0.70},
            .kernel = {.efficiency = 1.00, .floor = 0.35, .similar = 0.55},
            .two_way_copy = {.efficiency = 0.70, .floor = 0.30, .similar = 0.55},
            .other_kernel = {.efficiency = 0.70, .floor = 0.25, .similar = 0.50},
            .source = "Copies reach 300 GB/s on GH200 ([nvbandwidth#23]) and 195 on GB200 ([oci])",
        },
    [P2P_ROUTE_STAGED] =
        {
            .name = "Staged, for a pair without peer access",
            .low = 0.60,
            .copy = {.efficiency = 0.65, .floor = 0.58, .similar = 0.65},
            .kernel = {.efficiency = 0.65, .floor = 0.40, .similar = 0.50},
            .two_way_copy = {.efficiency = 0.35, .floor = 0.45, .similar = 0.45},
            .other_kernel = {.efficiency = 0.35, .floor = 0.40, .similar = 0.45},
            .source = "0.49 to 0.72 of nominal; neighbours are up to 24% slower, and 45% two-way "
                      "([abci], [kinghorn])",
        },
    [P2P_ROUTE_DETOUR] =
        {
            .name = "Staged, for any other pair",
            .low = 0.60,
            .copy = {.efficiency = 0.65, .floor = 0.30, .similar = 0.30},
            .source = "A100 neighbours reach 57% of other pairs in a public report",
        },
    [P2P_ROUTE_UNKNOWN] =
        {
            .name = "Unknown path",
            .low = 0.75,
            .copy = {.efficiency = 0.70, .floor = 0.35, .similar = 0.60},
            .kernel = {.efficiency = 0.65, .floor = 0.25, .similar = 0.50},
            .two_way_copy = {.efficiency = 0.70, .floor = 0.25, .similar = 0.60},
            .other_kernel = {.efficiency = 0.60, .floor = 0.20, .similar = 0.50},
            .source = "As PCIe at an unknown distance",
        },
    [P2P_ROUTE_NVLINK] =
        {
            .name = "NVLink",
            .low = 0.85,
            .copy = {.efficiency = 1.00, .floor = 0.85, .similar = 0.935, .similar_warn = 0.955},
            .kernel = {.efficiency = 0.93,
                       .floor = 0.65,
                       .floor_warn = 0.80,
                       .similar = 0.935,
                       .similar_warn = 0.955},
            .two_way_copy =
                {.efficiency = 0.95, .floor = 0.65, .floor_warn = 0.75, .similar = 0.70},
            .other_kernel =
                {.efficiency = 0.88, .floor = 0.65, .floor_warn = 0.75, .similar = 0.70},
            .source = "Copies: H100 370 to 397 GB/s ([nccl#1264]), A100 262 to 276 ([abci]); the "
                      "floors match Azure's limits ([azure]). Pairs agree within 0.5% ([h800]), "
                      "but two-way A100 pairs give 410 or 518. Kernels 0.80 to 0.87 of nominal, "
                      "two-way 0.75 to 0.82 ([h800], [oci])",
        },
    [P2P_ROUTE_PCIE] =
        {
            .name = "PCIe, distance unknown or virtual",
            .low = 0.75,
            .copy = {.efficiency = 0.70, .floor = 0.35, .similar = 0.60},
            .kernel = {.efficiency = 0.65, .floor = 0.25, .similar = 0.50},
            .two_way_copy = {.efficiency = 0.70, .floor = 0.25, .similar = 0.60},
            .other_kernel = {.efficiency = 0.60, .floor = 0.20, .similar = 0.50},
            .source = "The range of the three rows below",
        },
    [P2P_ROUTE_PCIE_SOCKETS] =
        {
            .name = "PCIe, two sockets",
            .low = 0.75,
            .copy = {.efficiency = 0.60, .floor = 0.45, .similar = 0.75},
            .kernel = {.efficiency = 0.55, .floor = 0.30, .similar = 0.65},
            .two_way_copy = {.efficiency = 0.60, .floor = 0.35, .similar = 0.65},
            .other_kernel = {.efficiency = 0.50, .floor = 0.20, .similar = 0.55},
            .source = "0.57 to 0.72 of nominal, 0.45 to 0.55 on Gen3; pairs differ by up to 18% "
                      "([nvbandwidth#50], [gpuinspector])",
        },
    [P2P_ROUTE_PCIE_ROOT] =
        {
            .name = "PCIe, one socket",
            .low = 0.75,
            .copy = {.efficiency = 0.80, .floor = 0.45, .similar = 0.75},
            .kernel = {.efficiency = 0.75, .floor = 0.30, .similar = 0.65},
            .two_way_copy = {.efficiency = 0.75, .floor = 0.35, .similar = 0.65},
            .other_kernel = {.efficiency = 0.65, .floor = 0.20, .similar = 0.55},
            .source = "0.69 to 0.84 of nominal ([nvbandwidth#50])",
        },
    [P2P_ROUTE_PCIE_SWITCH] =
        {
            .name = "PCIe, one switch",
            .low = 0.80,
            .copy = {.efficiency = 0.84, .floor = 0.65, .similar = 0.88},
            .kernel = {.efficiency = 0.78, .floor = 0.45, .similar = 0.85},
            .two_way_copy = {.efficiency = 0.80, .floor = 0.45, .similar = 0.75},
            .other_kernel = {.efficiency = 0.70, .floor = 0.30, .similar = 0.70},
            .source = "0.84 to 0.85 of nominal ([rtx6kpro])",
        },
};
