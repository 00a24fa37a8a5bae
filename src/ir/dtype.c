#include "ir/dtype.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static const struct {
    const char *name;
    uint8_t code, bits;
} element_types[] = {
    {"bool", TN_CODE_BOOL, 8},      {"int8", TN_CODE_INT, 8},       {"int16", TN_CODE_INT, 16},
    {"int32", TN_CODE_INT, 32},     {"int64", TN_CODE_INT, 64},     {"uint8", TN_CODE_UINT, 8},
    {"uint16", TN_CODE_UINT, 16},   {"uint32", TN_CODE_UINT, 32},   {"uint64", TN_CODE_UINT, 64},
    {"float32", TN_CODE_FLOAT, 32}, {"float64", TN_CODE_FLOAT, 64},
};

const char *tn_dtype_name(tn_ctx *cx, tn_dtype type) {
    for (int i = 0; i < TN_COUNT(element_types); i++) {
        if (element_types[i].code != type.code || element_types[i].bits != type.bits) continue;
        return type.lanes > 1 ? tn_format(cx, "%sx%d", element_types[i].name, type.lanes) : element_types[i].name;
    }
    return "void";
}

tn_dtype tn_dtype_parse(const char *name) {
    for (int i = 0; i < TN_COUNT(element_types); i++) {
        size_t length = strlen(element_types[i].name);
        if (strncmp(name, element_types[i].name, length) != 0) continue;
        char *end = (char *)name + length;
        long lanes = *end == 'x' ? strtol(end + 1, &end, 10) : 1;
        if (*end || lanes < 1 || lanes > TN_MAX_LANES) break;
        return (tn_dtype){element_types[i].code, element_types[i].bits, (uint16_t)lanes};
    }
    return TN_VOID;
}
