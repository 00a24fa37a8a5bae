/* A contraction that fills an image, channels last, and a window that then slides over each channel on its own: the
 * expansion and the depthwise convolution of a mobile network, or a convolution and its pooling. */
#pragma once

#include "strategy/contraction.h"

typedef struct {
    tn_node image, row, place, channel; /* the axes of a nest */
} tn_image_axes;

typedef struct {
    tn_contraction producer;
    tn_nest consumer;
    tn_image_axes made, used;
    tn_node window;        /* the consumer's load of the image */
    tn_node fill;          /* of its halo, or NULL */
    int64_t height, width; /* with the halo */
    int64_t top, left;     /* of the halo */
    int64_t stride, reach; /* in rows: from one window to the next, and of one window */
    int nests;             /* how many of the summary's all this stands for */
} tn_chain;

/* chain_match.c. False also if the image would stay in the cache anyway. */
bool tn_match_chain(tn_generator *g, const tn_summary *summary, tn_chain *chain);
