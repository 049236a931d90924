#include "verdict/product.h"

#include "model/util.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#define CARD P2P_FORM_CARD
#define MESH P2P_FORM_MESH
#define FABRIC P2P_FORM_FABRIC

/* Link counts, link rates and PCIe generations are NVIDIA's specifications. `source` names the
 * report behind a measured figure or a variant; docs/findings.md gives their addresses. */
#define SPECIFIED "specification only"

/* The first match wins, so a longer name stands before a shorter one. */
static const p2p_product products[] = {
    {"P100 SXM2", MESH, 3, 4, 20, {1, 2}, 0, 0, SPECIFIED},
    {"V100 SXM2", MESH, 3, 6, 25, {1, 2, 3}, 0.97, 0, "pc2/GPUInspector.jl"},
    {"V100 SXM3", FABRIC, 3, 6, 25, {6}, 0.97, 0, "wohlbier/gpu-micro"},
    {"V100 PCIE", CARD, 3, 0, 0, {0}, 0, 0, SPECIFIED},
    {"T4", CARD, 3, 0, 0, {0}, 0, 0, SPECIFIED},
    {"TITAN RTX", CARD, 3, 2, 25, {2}, 0, 0, SPECIFIED},
    {"RTX 2080 Ti", CARD, 3, 2, 25, {2}, 0, 0, SPECIFIED},

    {"A100 SXM4", FABRIC, 4, 12, 25, {4, 12}, 0.91, 0, "aistabci/abci2.0benchmark; nccl-tests#331"},
    {"A100 SXM", FABRIC, 4, 12, 25, {4, 12}, 0.91, 0, "its name in older drivers: nccl-tests#100"},
    {"A100 PCIe", CARD, 4, 12, 25, {4, 8, 12}, 0.91, 0, "a public report on four bridged cards"},
    {"A800 SXM4", FABRIC, 4, 8, 25, {8}, 0, 0, SPECIFIED},
    {"A800 PCIe", CARD, 4, 8, 25, {4, 8}, 0, 0, SPECIFIED},
    {"A30", CARD, 4, 4, 25, {4}, 0, 0, SPECIFIED},
    {"A40", CARD, 4, 4, 14.06, {4}, 0, 0, SPECIFIED},
    {"RTX A6000", CARD, 4, 4, 14.06, {4}, 0, 0, SPECIFIED},
    {"RTX A5000", CARD, 4, 4, 14.06, {4}, 0, 0, SPECIFIED},
    {"RTX 3090", CARD, 4, 4, 14.06, {4}, 0, 0, "nccl#557"},
    {"A10", CARD, 4, 0, 0, {0}, 0, 0, SPECIFIED},
    {"A10G", CARD, 4, 0, 0, {0}, 0, 0, SPECIFIED},
    {"L4", CARD, 4, 0, 0, {0}, 0, 0, SPECIFIED},
    {"L40", CARD, 4, 0, 0, {0}, 0, 0, SPECIFIED},
    {"L40S", CARD, 4, 0, 0, {0}, 0, 0, SPECIFIED},
    {"RTX Ada", CARD, 4, 0, 0, {0}, 0, 0, SPECIFIED},
    {"RTX 4090", CARD, 4, 0, 0, {0}, 0, 0, SPECIFIED},

    {"H100 NVL", CARD, 5, 12, 25, {4, 8, 12}, 0.86, 0, "azurehpc-health-checks#162; nccl#1608"},
    {"H100 PCIe", CARD, 5, 12, 25, {4, 8, 12}, 0.86, 0, "a public report on two bridged cards"},
    {"H100", FABRIC, 5, 18, 25, {6, 12, 18}, 0.88, 0, "nccl#1264; cuda-samples#392"},
    {"H800 PCIe", CARD, 5, 8, 25, {4, 8}, 0, 0, SPECIFIED},
    {"H800 NVL", CARD, 5, 8, 25, {4, 8}, 0, 0, SPECIFIED},
    {"H800", FABRIC, 5, 8, 25, {8}, 0.87, 0, "liguodongiot/llm-action"},
    {"H200 NVL", CARD, 5, 18, 25, {6, 18}, 0, 0, SPECIFIED},
    {"H200", FABRIC, 5, 18, 25, {6, 18}, 0.88, 0, "as H100: azurehpc-health-checks has one limit"},
    {"H20", FABRIC, 5, 18, 25, {18}, 0, 0, SPECIFIED},
    {"GH200", FABRIC, 5, 18, 25, {6, 18}, 0, 300, "nvbandwidth#23"},

    {"B200", FABRIC, 5, 18, 50, {18}, 0, 0, SPECIFIED},
    {"B300", FABRIC, 5, 18, 50, {18}, 0.85, 0, "a public nvbandwidth report"},
    {"GB200", FABRIC, 5, 18, 50, {6, 18}, 0.85, 195, "oracle-quickstart/oci-gpu-quickstarts"},
    {"GB300", FABRIC, 5, 18, 50, {6, 18}, 0, 195, "host link as GB200"},
    {"RTX PRO 6000", CARD, 5, 0, 0, {0}, 0, 0, SPECIFIED},
    {"RTX 5090", CARD, 5, 0, 0, {0}, 0, 0, SPECIFIED},
};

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
    for (size_t i = 0; i < P2P_COUNT(products); i++)
        if (has_words(name, products[i].words))
            return &products[i];
    return NULL;
}

bool p2p_product_on_board(const p2p_product *product)
{
    return product && product->form != P2P_FORM_CARD;
}

bool p2p_product_may_stage_slowly(const p2p_product *product)
{
    static const char *const slow[] = {"RTX 2080 Ti", "RTX 3090"};
    for (size_t i = 0; product && i < P2P_COUNT(slow); i++)
        if (strcmp(product->words, slow[i]) == 0)
            return true;
    return !product;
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
