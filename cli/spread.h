/* Order statistics of timings. */
#pragma once

typedef struct {
    double least, low, median, high; /* low and high are the 10th and 90th percentiles */
} cli_spread;

/* Sorts the samples, of which there is at least one. */
cli_spread cli_spread_of(double *samples, int count);
