#include "verdict/product.h"
#include "model/util.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

const p2p_product p2p_products[] = {
    {"P100 SXM2", .form = P2P_FORM_MESH, .pcie_gen = 3, .nvlinks = 4, .nvlink_gbs = 20,
     .wirings = {1, 2}},
    {"V100 SXM2", .form = P2P_FORM_MESH, .pcie_gen = 3, .nvlinks = 6, .nvlink_gbs = 25,
     .wirings = {1, 2, 3}, .copy_efficiency = 0.97, .source = "pc2/GPUInspector.jl"},
    {"V100 SXM3", .form = P2P_FORM_FABRIC, .pcie_gen = 3, .nvlinks = 6, .nvlink_gbs = 25,
     .wirings = {6}, .copy_efficiency = 0.97, .source = "wohlbier/gpu-micro"},
    {"V100 PCIE", .form = P2P_FORM_CARD, .pcie_gen = 3},
    {"T4", .form = P2P_FORM_CARD, .pcie_gen = 3},
    {"TITAN RTX", .form = P2P_FORM_CARD, .pcie_gen = 3, .nvlinks = 2, .nvlink_gbs = 25,
     .wirings = {2}},
    {"RTX 2080 Ti", .form = P2P_FORM_CARD, .pcie_gen = 3, .nvlinks = 2, .nvlink_gbs = 25,
     .wirings = {2}, .stages_slowly = true},
    {"A100 SXM4", .form = P2P_FORM_FABRIC, .pcie_gen = 4, .nvlinks = 12, .nvlink_gbs = 25,
     .wirings = {4, 12}, .copy_efficiency = 0.91,
     .source = "aistabci/abci2.0benchmark; nccl-tests#331"},
    {"A100 SXM", .form = P2P_FORM_FABRIC, .pcie_gen = 4, .nvlinks = 12, .nvlink_gbs = 25,
     .wirings = {4, 12}, .copy_efficiency = 0.91,
     .source = "its name in older drivers: nccl-tests#100"},
    {"A100 PCIe", .form = P2P_FORM_CARD, .pcie_gen = 4, .nvlinks = 12, .nvlink_gbs = 25,
     .wirings = {4, 8, 12}, .copy_efficiency = 0.91,
     .source = "a public report on four bridged cards"},
    {"A800 SXM4", .form = P2P_FORM_FABRIC, .pcie_gen = 4, .nvlinks = 8, .nvlink_gbs = 25,
     .wirings = {8}},
    {"A800 PCIe", .form = P2P_FORM_CARD, .pcie_gen = 4, .nvlinks = 8, .nvlink_gbs = 25,
     .wirings = {4, 8}},
    {"A30", .form = P2P_FORM_CARD, .pcie_gen = 4, .nvlinks = 4, .nvlink_gbs = 25, .wirings = {4}},
    {"A40", .form = P2P_FORM_CARD, .pcie_gen = 4, .nvlinks = 4, .nvlink_gbs = 14.06,
     .wirings = {4}},
    {"RTX A6000", .form = P2P_FORM_CARD, .pcie_gen = 4, .nvlinks = 4, .nvlink_gbs = 14.06,
     .wirings = {4}},
    {"RTX A5000", .form = P2P_FORM_CARD, .pcie_gen = 4, .nvlinks = 4, .nvlink_gbs = 14.06,
     .wirings = {4}},
    {"RTX 3090", .form = P2P_FORM_CARD, .pcie_gen = 4, .nvlinks = 4, .nvlink_gbs = 14.06,
     .wirings = {4}, .stages_slowly = true, .source = "nccl#557"},
    {"A10", .form = P2P_FORM_CARD, .pcie_gen = 4},
    {"A10G", .form = P2P_FORM_CARD, .pcie_gen = 4},
    {"L4", .form = P2P_FORM_CARD, .pcie_gen = 4},
    {"L40", .form = P2P_FORM_CARD, .pcie_gen = 4},
    {"L40S", .form = P2P_FORM_CARD, .pcie_gen = 4},
    {"RTX Ada", .form = P2P_FORM_CARD, .pcie_gen = 4},
    {"RTX 4090", .form = P2P_FORM_CARD, .pcie_gen = 4},
    {"H100 NVL", .form = P2P_FORM_CARD, .pcie_gen = 5, .nvlinks = 12, .nvlink_gbs = 25,
     .wirings = {4, 8, 12}, .copy_efficiency = 0.86,
     .source = "azurehpc-health-checks#162; nccl#1608"},
    {"H100 PCIe", .form = P2P_FORM_CARD, .pcie_gen = 5, .nvlinks = 12, .nvlink_gbs = 25,
     .wirings = {4, 8, 12}, .copy_efficiency = 0.86,
     .source = "a public report on two bridged cards"},
    {"H100", .form = P2P_FORM_FABRIC, .pcie_gen = 5, .nvlinks = 18, .nvlink_gbs = 25,
     .wirings = {6, 12, 18}, .copy_efficiency = 0.88, .source = "nccl#1264; cuda-samples#392"},
    {"H800 PCIe", .form = P2P_FORM_CARD, .pcie_gen = 5, .nvlinks = 8, .nvlink_gbs = 25,
     .wirings = {4, 8}},
    {"H800 NVL", .form = P2P_FORM_CARD, .pcie_gen = 5, .nvlinks = 8, .nvlink_gbs = 25,
     .wirings = {4, 8}},
    {"H800", .form = P2P_FORM_FABRIC, .pcie_gen = 5, .nvlinks = 8, .nvlink_gbs = 25, .wirings = {8},
     .copy_efficiency = 0.87, .source = "liguodongiot/llm-action"},
    {"H200 NVL", .form = P2P_FORM_CARD, .pcie_gen = 5, .nvlinks = 18, .nvlink_gbs = 25,
     .wirings = {6, 18}},
    {"H200", .form = P2P_FORM_FABRIC, .pcie_gen = 5, .nvlinks = 18, .nvlink_gbs = 25,
     .wirings = {6, 18}, .copy_efficiency = 0.88,
     .source = "as H100: azurehpc-health-checks has one limit"},
    {"H20", .form = P2P_FORM_FABRIC, .pcie_gen = 5, .nvlinks = 18, .nvlink_gbs = 25,
     .wirings = {18}},
    {"GH200", .form = P2P_FORM_FABRIC, .pcie_gen = 5, .nvlinks = 18, .nvlink_gbs = 25,
     .wirings = {6, 18}, .c2c_gbs = 300, .source = "nvbandwidth#23"},
    {"B200", .form = P2P_FORM_FABRIC, .pcie_gen = 5, .nvlinks = 18, .nvlink_gbs = 50,
     .wirings = {18}},
    {"B300", .form = P2P_FORM_FABRIC, .pcie_gen = 5, .nvlinks = 18, .nvlink_gbs = 50,
     .wirings = {18}, .copy_efficiency = 0.85, .source = "a public nvbandwidth report"},
    {"GB200", .form = P2P_FORM_FABRIC, .pcie_gen = 5, .nvlinks = 18, .nvlink_gbs = 50,
     .wirings = {6, 18}, .copy_efficiency = 0.85, .c2c_gbs = 195,
     .source = "oracle-quickstart/oci-gpu-quickstarts"},
    {"GB300", .form = P2P_FORM_FABRIC, .pcie_gen = 5, .nvlinks = 18, .nvlink_gbs = 50,
     .wirings = {6, 18}, .c2c_gbs = 195, .source = "host link as GB200"},
    {"RTX PRO 6000", .form = P2P_FORM_CARD, .pcie_gen = 5},
    {"RTX 5090", .form = P2P_FORM_CARD, .pcie_gen = 5},
};
const size_t p2p_product_count = P2P_COUNT(p2p_products);

static bool has_word(const char *name, const char *word, size_t length)
{
    for (const char *at = name; *at; at++) {
        bool starts_word = at == name || !isalnum((unsigned char)at[-1]);
        if (starts_word && strncasecmp(at, word, length) == 0 &&
            !isalnum((unsigned char)at[length]))
            return true;
    }
    return false;
}

static bool has_words(const char *name, const char *words)
{
    while (*words) {
        size_t length = strcspn(words, " ");
        if (!has_word(name, words, length))
            return false;
        words += length + (words[length] == ' ');
    }
    return true;
}

const p2p_product *p2p_product_find(const char *name)
{
    for (size_t i = 0; i < p2p_product_count; i++)
        if (has_words(name, p2p_products[i].words))
            return &p2p_products[i];
    return NULL;
}

bool p2p_product_on_board(const p2p_product *product)
{
    return product && product->form != P2P_FORM_CARD;
}

bool p2p_product_may_stage_slowly(const p2p_product *product)
{
    return !product || product->stages_slowly;
}

int p2p_product_wiring(const p2p_product *product, double links)
{
    int wiring = 0;
    for (int i = 0; i < P2P_MAX_WIRINGS && product->wirings[i] > 0; i++) {
        wiring = product->wirings[i];
        if (wiring >= links)
            break;
    }
    return wiring;
}

double p2p_pcie_gbs(int generation, int width)
{
    static const double lane_gbs[] = {0.25, 0.5, 0.985, 1.969, 3.938, 7.563};
    if (generation < 1 || generation > (int)P2P_COUNT(lane_gbs) || width < 1)
        return NAN;
    return lane_gbs[generation - 1] * width;
}
