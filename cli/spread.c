#include "cli/spread.h"

#include <stdlib.h>

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

cli_spread cli_spread_of(double *samples, int count) {
    qsort(samples, count, sizeof *samples, compare_doubles);
    double median = (samples[(count - 1) / 2] + samples[count / 2]) / 2;
    return (cli_spread){samples[0], samples[count / 10], median, samples[count - 1 - count / 10]};
}
