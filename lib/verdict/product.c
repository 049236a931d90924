#include "verdict/product.h"
#include "model/util.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#define CARD(generation) .form = P2P_FORM_CARD, .pcie_gen = (generation)
#define MESH(generation, gpus) .form = P2P_FORM_MESH, .pcie_gen = (generation), .board_gpus = (gpus)
#define FABRIC(generation, gpus) \
    .form = P2P_FORM_FABRIC, .pcie_gen = (generation), .board_gpus = (gpus)
#define NVLINKS(count, gbs, ...) .nvlinks = (count), .nvlink_gbs = (gbs), .wirings = {__VA_ARGS__}

const p2p_product p2p_products[] = {
    {"P100 SXM2", MESH(3, 8), NVLINKS(4, 20, 1, 2)},
    {"V100 SXM2", MESH(3, 8), NVLINKS(6, 25, 1, 2, 3), .copy_efficiency = 0.97,
     .source = "[gpuinspector]"},
    {"V100 SXM3", FABRIC(3, 16), NVLINKS(6, 25, 6), .copy_efficiency = 0.97, .source = "[dgx2]"},
    {"V100 PCIE", CARD(3)},
    {"T4", CARD(3)},
    {"TITAN RTX", CARD(3), NVLINKS(2, 25, 2)},
    {"Quadro RTX 6000", CARD(3), NVLINKS(2, 25, 2)},
    {"Quadro RTX 8000", CARD(3), NVLINKS(2, 25, 2)},
    {"RTX 2080 Ti", CARD(3), NVLINKS(2, 25, 2), .stages_slowly = true},
    {"A100 SXM4", FABRIC(4, 8), NVLINKS(12, 25, 4, 12), .copy_efficiency = 0.91,
     .source = "[abci]; nccl-tests#331"},
    {"A100 SXM", FABRIC(4, 8), NVLINKS(12, 25, 4, 12), .copy_efficiency = 0.91,
     .source = "its name in older drivers: nccl-tests#100"},
    {"A100 PCIe", CARD(4), NVLINKS(12, 25, 12), .copy_efficiency = 0.91,
     .source = "a public report on four bridged cards"},
    {"PG506", MESH(4, 0), .source = "a custom A100 module; its wiring is not published"},
    {"PG509", MESH(4, 0), .source = "the same"},
    {"A800 SXM4", FABRIC(4, 8), NVLINKS(8, 25, 8)},
    {"A800 PCIe", CARD(4), NVLINKS(8, 25, 8)},
    {"A800 Active", CARD(4), NVLINKS(8, 25, 8)},
    {"A30", CARD(4), NVLINKS(4, 25, 4)},
    {"A40", CARD(4), NVLINKS(4, 14.06, 4)},
    {"RTX A6000", CARD(4), NVLINKS(4, 14.06, 4)},
    {"RTX A5500", CARD(4), NVLINKS(4, 14.06, 4)},
    {"RTX A5000", CARD(4), NVLINKS(4, 14.06, 4)},
    {"RTX A4500", CARD(4), NVLINKS(4, 14.06, 4)},
    {"RTX 3090", CARD(4), NVLINKS(4, 14.06, 4), .stages_slowly = true, .source = "nccl#557"},
    {"A2", CARD(4), .pcie_lanes = 8},
    {"A10", CARD(4)},
    {"A10G", CARD(4)},
    {"A16", CARD(4), .pcie_lanes = 4},
    {"L4", CARD(4)},
    {"L20", CARD(4)},
    {"L40", CARD(4)},
    {"L40S", CARD(4)},
    {"RTX Ada", CARD(4)},
    {"RTX 4090", CARD(4)},
    {"H100 NVL", CARD(5), NVLINKS(12, 25, 12), .copy_efficiency = 0.86,
     .source = "[azure#162]; nccl#1608"},
    {"H100 PCIe", CARD(5), NVLINKS(12, 25, 12), .copy_efficiency = 0.86,
     .source = "a public report on two bridged cards"},
    {"H100", FABRIC(5, 8), NVLINKS(18, 25, 6, 18), .copy_efficiency = 0.88,
     .source = "[nccl#1264]; cuda-samples#392"},
    {"H800 PCIe", CARD(5), NVLINKS(8, 25, 8)},
    {"H800 NVL", CARD(5), NVLINKS(8, 25, 8)},
    {"H800", FABRIC(5, 8), NVLINKS(8, 25, 8), .copy_efficiency = 0.87, .source = "[h800]"},
    {"H200 NVL", CARD(5), NVLINKS(18, 25, 6, 18)},
    {"H200", FABRIC(5, 8), NVLINKS(18, 25, 6, 18), .copy_efficiency = 0.88,
     .source = "as H100: [azure] has one limit for both"},
    {"H20 NVL16", FABRIC(5, 0), .source = "its links are not published"},
    {"H20", FABRIC(5, 8), NVLINKS(18, 25, 18), .copies_slowly = true, .source = "[nvbandwidth#48]"},
    {"GH200", FABRIC(5, 0), NVLINKS(18, 25, 6, 18), .c2c_gbs = 300, .source = "[nvbandwidth#23]"},
    {"B200", FABRIC(5, 8), NVLINKS(18, 50, 18)},
    {"B300", FABRIC(6, 8), NVLINKS(18, 50, 18), .copy_efficiency = 0.85,
     .source = "a public nvbandwidth report"},
    {"GB200", FABRIC(6, 4), NVLINKS(18, 50, 6, 18), .copy_efficiency = 0.85, .c2c_gbs = 195,
     .source = "[oci]"},
    {"GB300", FABRIC(6, 4), NVLINKS(18, 50, 6, 18), .copy_efficiency = 0.85, .c2c_gbs = 195,
     .source = "[oci]"},
    {"RTX PRO 6000", CARD(5)},
    {"RTX 6000D", CARD(5)},
    {"RTX 5090", CARD(5)},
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

bool p2p_name_has_words(const char *name, const char *words)
{
    while (*words) {
        size_t length = strcspn(words, " -");
        if (length > 0 && !has_word(name, words, length))
            return false;
        words += length + (words[length] != '\0');
    }
    return true;
}

const p2p_product *p2p_product_find(const char *name)
{
    for (size_t i = 0; i < p2p_product_count; i++)
        if (p2p_name_has_words(name, p2p_products[i].words))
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

double p2p_product_pcie_gbs(const p2p_product *product)
{
    return p2p_pcie_gbs(product->pcie_gen, product->pcie_lanes > 0 ? product->pcie_lanes : 16);
}

double p2p_pcie_gbs(int generation, int width)
{
    static const double lane_gbs[] = {0.25, 0.5, 0.985, 1.969, 3.938, 7.563};
    if (generation < 1 || generation > (int)P2P_COUNT(lane_gbs) || width < 1)
        return NAN;
    return lane_gbs[generation - 1] * width;
}
