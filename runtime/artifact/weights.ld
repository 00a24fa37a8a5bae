/* One byte stands for the weights, in a segment after all others, where growing it moves nothing. */
SECTIONS {
    .tenon.weights : ALIGN(4096) { *(.tenon.weights) }
} INSERT AFTER .bss;
