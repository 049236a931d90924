/* Prints docs/thresholds.md from the verdict's own data. tests/test_architecture.py checks that the
 * page is current, and says how to renew it. */
#include "verdict/product.h"
#include "verdict/rate_table.h"

#include <stdio.h>

static const struct {
    const char *section, *name;
    double value;
    const char *meaning, *source;
} thresholds[] = {
#define SECTION(title) {.section = (title)},
#define THRESHOLD(name, value, meaning, source) {NULL, #name, value, meaning, source},
#include "verdict/thresholds.def"
};

static const char *const sources[][2] = {
#define SOURCE(name, address) {name, address},
#include "verdict/sources.def"
};

static void print_share(double fails, double warns)
{
    printf(", %.4g%%", 100 * fails);
    if (warns > 0)
        printf(" (%.4g%%)", 100 * warns);
}

static void print_rate_rule(const p2p_rate_rule *rule)
{
    if (rule->efficiency > 0) {
        printf(" %.2f", rule->efficiency);
        print_share(rule->floor, rule->floor_warn);
        print_share(rule->similar, rule->similar_warn);
    }
    printf(" |");
}

static void print_rates(void)
{
    puts(
        "## Rates\n\n"
        "Each cell gives the efficiency; the floor, as a share of `expected`; and the share of\n"
        "similar links. A rate below either share fails, and one below a share in brackets warns.\n"
        "On NVLink and C2C the efficiency is a factor on the [product's](#products) figure.\n\n"
        "| Route | Copy | Kernel | Two-way copy | Other kernels | A sample is low below | Healthy "
        "figures |\n"
        "|---|---|---|---|---|---|---|");
    for (const p2p_route_rates *route = p2p_rate_table; route < p2p_rate_table + P2P_ROUTE_COUNT;
         route++) {
        if (!route->name)
            continue;
        printf("| %s |", route->name);
        print_rate_rule(&route->copy);
        print_rate_rule(&route->kernel);
        print_rate_rule(&route->two_way_copy);
        print_rate_rule(&route->other_kernel);
        printf(" %.4g%% | %s |\n", 100 * route->low, route->source);
    }
}

static void print_product(const p2p_product *product)
{
    printf("| %s | %s", product->words, product->form == P2P_FORM_CARD ? "card" : "board");
    if (product->board_gpus > 0)
        printf(" of %d", product->board_gpus);
    printf(" | %d", product->pcie_gen);
    if (product->pcie_lanes > 0)
        printf(", x%d", product->pcie_lanes);
    printf(" |");
    if (product->nvlinks > 0)
        printf(" %d x %g", product->nvlinks, product->nvlink_gbs);
    printf(" |");
    for (int i = 0; i < P2P_MAX_WIRINGS && product->wirings[i] > 0; i++)
        printf("%s %d", i > 0 ? "," : "", product->wirings[i]);
    printf(product->copy_efficiency > 0 ? " | %.2f |" : " | |", product->copy_efficiency);
    printf(product->c2c_gbs > 0 ? " %g |" : " |", product->c2c_gbs);
    printf(" %s |\n", product->source ? product->source : "specification");
}

static void print_products(void)
{
    puts("\n## Products\n\n"
         "| Name contains | Form | PCIe Gen | NVLinks, GB/s each | Links of a healthy pair "
         "| Efficiency of a peer copy | C2C copy, GB/s | Source |\n"
         "|---|---|---|---|---|---|---|---|");
    for (size_t i = 0; i < p2p_product_count; i++)
        print_product(&p2p_products[i]);
}

int main(void)
{
    puts("# Thresholds and products\n\n"
         "Every number that a verdict rests on, and the figures behind it. The margins are this\n"
         "project's choice, set below healthy published figures. None of its own kernels has been\n"
         "measured between real GPUs. This page is generated from `lib/verdict`: `rate_table.c`,\n"
         "`product.c` and `thresholds*.def`.\n");
    print_rates();
    print_products();
    for (size_t i = 0; i < P2P_COUNT(thresholds); i++)
        if (thresholds[i].section)
            printf("\n## %s\n\n| Name | Value | Meaning | Source |\n|---|---|---|---|\n",
                   thresholds[i].section);
        else
            printf("| `%s` | %.10g | %s | %s |\n", thresholds[i].name, thresholds[i].value,
                   thresholds[i].meaning, thresholds[i].source);
    puts("");
    for (size_t i = 0; i < P2P_COUNT(sources); i++)
        printf("[%s]: %s\n", sources[i][0], sources[i][1]);
    return fflush(stdout) != 0;
}
