#include "ir/dtype.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "runtime/element_types.h"

const char *tn_dtype_name(tn_ctx *cx, tn_dtype type) {
    const char *name = tn_element_name(type.code, type.bits);
    return !name ? "void" : type.lanes > 1 ? tn_format(cx, "%sx%d", name, type.lanes) : name;
}

tn_dtype tn_dtype_parse(const char *name) {
    for (const tn_element_type *type = tn_element_types; type->name; type++) {
        size_t length = strlen(type->name);
        if (strncmp(name, type->name, length) != 0) continue;
        char *end = (char *)name + length;
        long lanes = *end == 'x' ? strtol(end + 1, &end, 10) : 1;
        if (!*end && lanes >= 1 && lanes <= TN_MAX_LANES) return (tn_dtype){type->code, type->bits, (uint16_t)lanes};
    }
    return TN_VOID;
}
