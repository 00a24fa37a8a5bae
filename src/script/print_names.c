/* Names are given in the order of printing, and are free again once their scope closes. */
#include "script/printer.h"

#include <string.h>

enum { MAX_NAME_LENGTH = 64 };

void tn_set_scoped(tn_printer *p, tn_map *map, const void *key, const void *value) {
    TN_PUSH(p->cx, p->saved, (tn_saved_entry){map, key, tn_map_get(map, key)});
    tn_map_put(p->cx, map, key, value);
}

void tn_close_names(tn_printer *p, int scope) {
    while (p->saved.count > scope) {
        tn_saved_entry entry = p->saved.at[--p->saved.count];
        tn_map_put(p->cx, entry.map, entry.key, entry.value);
    }
}

static bool is_reserved(const char *name) {
    static const char *const own_names[] = {"I",     "R",        "T",   "Module", "TypeVar",
                                            "range", "metadata", "cls", "float",  "tvm"};
    for (int i = 0; i < TN_COUNT(own_names); i++)
        if (strcmp(name, own_names[i]) == 0) return true;
    return tn_is_python_keyword(name);
}

/* Each run of other characters becomes one underscore. Python mangles names that start with two, so none does. */
static const char *identifier_like(tn_ctx *cx, const char *wanted) {
    char name[MAX_NAME_LENGTH + 2];
    int length = 0;
    for (const char *c = wanted ? wanted : ""; *c && length < MAX_NAME_LENGTH; c++) {
        if (length == 0 && (tn_is_digit(*c) || (c[0] == '_' && !tn_is_name_char(c[1])) || strncmp(c, "__", 2) == 0))
            name[length++] = 'v';
        if (tn_is_name_char(*c))
            name[length++] = *c;
        else if (length && name[length - 1] != '_')
            name[length++] = '_';
    }
    name[length] = '\0';
    return tn_intern(cx, length ? name : "v");
}

/* The first name not in scope among base, base_1, base_2, ..., and where to start looking next time. */
static const char *unused_name(tn_printer *p, const char *base, int *next_suffix) {
    const int *known = tn_map_get(&p->taken, base);
    *next_suffix = known ? *known : 1;
    const char *name = base;
    while (tn_map_get(&p->taken, name) || is_reserved(name))
        name = tn_intern(p->cx, tn_format(p->cx, "%s_%d", base, (*next_suffix)++));
    return name;
}

static const int first_suffix = 1;

const char *tn_fresh_name(tn_printer *p, const char *wanted) {
    const char *base = identifier_like(p->cx, wanted);
    int *next_suffix = TN_NEW(p->cx, int, 1);
    const char *name = unused_name(p, base, next_suffix);
    tn_set_scoped(p, &p->taken, name, &first_suffix);
    tn_set_scoped(p, &p->taken, base, next_suffix);
    return name;
}

const char *tn_define_name(tn_printer *p, tn_node var) {
    const char *name = tn_fresh_name(p, var->name);
    tn_set_scoped(p, &p->names, var, name);
    return name;
}

/* A variable that nothing has defined keeps its name to the end. */
const char *tn_name_of(tn_printer *p, tn_node var) {
    const char *name = tn_map_get(&p->names, var);
    if (name) return name;
    int next_suffix;
    name = unused_name(p, identifier_like(p->cx, var->name), &next_suffix);
    tn_map_put(p->cx, &p->taken, name, &first_suffix);
    tn_map_put(p->cx, &p->names, var, name);
    return name;
}
