/* What each GPU product should have, so that a dead link does not lower its own target. */
#ifndef P2P_VERDICT_PRODUCT_H
#define P2P_VERDICT_PRODUCT_H

#include <stdbool.h>
#include <stddef.h>

#define P2P_MAX_WIRINGS 4
#define P2P_MAX_WITHOUT_SWITCH 4 /* GPUs of a fabric; larger ones have NVSwitch */
#define P2P_MESH_GPUS 8

typedef enum p2p_form {
    P2P_FORM_CARD,  /* in a slot of any width; NVLink, if it has any, needs an optional bridge */
    P2P_FORM_MESH,  /* on a board where NVLink joins some pairs */
    P2P_FORM_FABRIC /* on a board where NVLink joins all pairs alike */
} p2p_form;

typedef struct p2p_product {
    const char *words; /* each must be a word of the GPU's name */
    p2p_form form;
    int board_gpus; /* of a full board or tray; 0 if not fixed. Most of 8 also come as 4 */
    int pcie_gen;
    int pcie_lanes;               /* 0 for the usual 16 */
    int nvlinks;                  /* 0 if it has none, or their number is not published */
    double nvlink_gbs;            /* nominal, of one link, one way */
    int wirings[P2P_MAX_WIRINGS]; /* the link counts of a healthy pair, rising */
    double copy_efficiency;       /* share of nominal that a peer copy reaches; 0 if unpublished */
    double c2c_gbs;               /* what a host copy reaches, where the host link is NVLink */
    bool stages_slowly;           /* it copies through the host at about half the usual rate */
    bool copies_slowly;           /* the same within its own memory */
    const char *source; /* of a measured figure or a wiring; the rest is NVIDIA's specification */
} p2p_product;

/* Whether each of these words is a word of the GPU's name, in any letter case. */
bool p2p_name_has_words(const char *name, const char *words);

/* The first match wins, so a longer name stands before a shorter one. */
extern const p2p_product p2p_products[];
extern const size_t p2p_product_count;

/* By the name that CUDA or nvidia-smi gives; NULL if the table lacks it. */
const p2p_product *p2p_product_find(const char *name);
/* Whether it is known to sit on a board, with fixed NVLink wiring and a full-width host link. */
bool p2p_product_on_board(const p2p_product *product);
/* An unknown product may. */
bool p2p_product_may_stage_slowly(const p2p_product *product);
/* The smallest healthy wiring with at least `links` links, else the largest. */
int p2p_product_wiring(const p2p_product *product, double links);
/* Nominal GB/s of its own PCIe link at full width, one way. */
double p2p_product_pcie_gbs(const p2p_product *product);

/* Nominal GB/s of one direction; NAN if either argument is unknown. */
double p2p_pcie_gbs(int generation, int width);

#endif
