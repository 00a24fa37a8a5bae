/* Printing the statements of tensor functions. */
#include "script/printer.h"

static void put_statements(tn_printer *p, tn_node body) {
    if (body->kind == TN_SEQ && body->count == 0) {
        tn_put_indent(p);
        tn_put(p, "pass\n");
    }
    tn_put_statement(p, body);
}

/* Ends the header line, and prints `body` under it in a scope of its own. */
static void put_suite(tn_printer *p, tn_node body) {
    int scope = tn_open_names(p);
    tn_put(p, ":\n");
    p->indent++;
    put_statements(p, body);
    p->indent--;
    tn_close_names(p, scope);
}

void tn_put_callee(tn_printer *p, const char *owner, tn_node call) {
    const char *name = tn_map_get(&p->functions, tn_callee(call)->name);
    if (!name) {
        int scope = tn_open_names(p);
        name = tn_fresh_name(p, tn_callee(call)->name);
        tn_close_names(p, scope);
    }
    tn_put(p, "%s.%s", owner, name);
}

void tn_put_origin(tn_printer *p, const char *origin) {
    if (origin && *origin) {
        tn_put(p, "  # ");
        tn_put_quoted(p, origin);
    }
    tn_put(p, "\n");
}

/* Whether `statement` can be the next loop of a T.grid, whose extents are all computed before any of it runs. */
static bool continues_grid(tn_printer *p, tn_node statement, tn_nodes vars) {
    if (statement->kind != TN_FOR || statement->imm.i != TN_SERIAL) return false;
    TN_EACH (var, vars)
        if (tn_contains(p->cx, tn_for_extent(statement), *var)) return false;
    return true;
}

static void put_loops(tn_printer *p, tn_node loop) {
    tn_nodes vars = {0}, extents = {0};
    tn_node body = loop;
    do {
        TN_PUSH(p->cx, vars, tn_var_of(body));
        TN_PUSH(p->cx, extents, tn_for_extent(body));
        body = tn_for_body(body);
    } while (loop->imm.i == TN_SERIAL && continues_grid(p, body, vars));

    tn_put_preamble(p, extents.at, extents.count);
    int scope = tn_open_names(p);
    tn_put_indent(p);
    for (int i = 0; i < vars.count; i++) {
        tn_put(p, "%s%s", i ? ", " : "for ", tn_define_name(p, vars.at[i]));
        tn_set_scoped(p, &p->loop_extents, vars.at[i], extents.at[i]);
    }
    tn_put(p, " in %s(", vars.count > 1 ? "T.grid" : tn_loop_spellings[loop->imm.i]);
    tn_put_values(p, extents.at, extents.count);
    tn_put(p, ")");
    put_suite(p, body);
    tn_close_names(p, scope);
}

static void put_if(tn_printer *p, tn_node branch) {
    tn_put_preamble(p, branch->at, 1);
    tn_put_indent(p);
    tn_put(p, "if ");
    tn_put_value(p, tn_condition(branch));
    put_suite(p, tn_then(branch));
    if (!tn_else(branch)) return;
    tn_put_indent(p);
    tn_put(p, "else");
    put_suite(p, tn_else(branch));
}

/* The condition is computed anew each time, so no part of it may be named beforehand. */
static void put_while(tn_printer *p, tn_node loop) {
    tn_put_preamble(p, NULL, 0);
    tn_put_indent(p);
    tn_put(p, "while ");
    tn_put_value(p, tn_condition(loop));
    put_suite(p, tn_while_body(loop));
}

static bool spans_its_loop(const tn_printer *p, tn_node axis) {
    return tn_map_get(&p->loop_extents, tn_axis_value(axis)) == tn_axis_extent(axis);
}

/* Prints one line, for as many of these axes as it can hold, and returns how many that was. */
static int put_axes(tn_printer *p, const tn_node *axes, int available) {
    int count = 0;
    while (count < available && spans_its_loop(p, axes[count])) count++;
    tn_put_indent(p);
    if (count < 2) {
        tn_put(p, "%s = T.axis.%s(", tn_define_name(p, tn_var_of(*axes)), (*axes)->imm.i ? "reduce" : "spatial");
        tn_put_values(p, (*axes)->at + 1, 2);
        tn_put(p, ")\n");
        return 1;
    }
    for (int i = 0; i < count; i++) tn_put(p, "%s%s", i ? ", " : "", tn_define_name(p, tn_var_of(axes[i])));
    tn_put(p, " = T.axis.remap(\"");
    for (int i = 0; i < count; i++) tn_put(p, "%c", axes[i]->imm.i ? 'R' : 'S');
    for (int i = 0; i < count; i++) tn_put(p, "%s%s", i ? ", " : "\", [", tn_name_of(p, tn_axis_value(axes[i])));
    tn_put(p, "])\n");
    return count;
}

static void put_region(tn_printer *p, tn_node region) {
    tn_node starts = region->at[1], extents = region->at[2];
    tn_put_value(p, tn_buffer_of(region));
    tn_put(p, "%s", starts->count ? "[" : "[()");
    for (int i = 0; i < starts->count; i++) {
        if (i) tn_put(p, ", ");
        tn_put_value(p, starts->at[i]);
        if (tn_is_int(extents->at[i], 1)) continue;
        tn_put(p, ":");
        tn_put_value(p, tn_add(p->cx, starts->at[i], extents->at[i]));
    }
    tn_put(p, "]");
}

static void put_regions(tn_printer *p, const char *access, tn_node regions) {
    if (!regions->count) return;
    tn_put_preamble(p, regions->at, regions->count);
    tn_put_indent(p);
    tn_put(p, "T.%s(", access);
    for (int i = 0; i < regions->count; i++) {
        if (i) tn_put(p, ", ");
        put_region(p, regions->at[i]);
    }
    tn_put(p, ")\n");
}

static void put_block(tn_printer *p, tn_node block) {
    tn_node axes = tn_block_axes(block), where = tn_block_where(block);
    int scope = tn_open_names(p);
    tn_put_indent(p);
    tn_put(p, "with T.sblock(");
    tn_put_quoted(p, block->name ? block->name : "");
    tn_put(p, "):\n");
    p->indent++;
    tn_put_preamble(p, axes->at, axes->count);
    for (int done = 0; done < axes->count;) done += put_axes(p, axes->at + done, axes->count - done);
    if (where) {
        tn_put_preamble(p, &where, 1);
        tn_put_indent(p);
        tn_put(p, "T.where(");
        tn_put_value(p, where);
        tn_put(p, ")\n");
    }
    put_regions(p, "reads", tn_block_reads(block));
    put_regions(p, "writes", tn_block_writes(block));
    if (tn_block_init(block)) {
        tn_put_indent(p);
        tn_put(p, "with T.init()");
        put_suite(p, tn_block_init(block));
    }
    put_statements(p, tn_block_body(block));
    p->indent--;
    tn_close_names(p, scope);
}

static void put_buffer_definition(tn_printer *p, tn_node definition, const char *maker) {
    tn_node buffer = tn_var_of(definition);
    tn_put(p, "%s = T.%s(", tn_define_name(p, buffer), maker);
    tn_put_shape(p, buffer->type, false);
    tn_put(p, ", ");
    tn_put_dtype(p, buffer->dtype);
    if (definition->kind == TN_VIEW) {
        tn_put(p, ", data=");
        tn_put_value(p, tn_view_base(definition));
        tn_put(p, ".data");
        if (tn_view_offset(definition) != tn_int(p->cx, 0)) {
            tn_put(p, ", elem_offset=");
            tn_put_value(p, tn_view_offset(definition));
        }
    } else if (definition->kind == TN_OUTPUT) {
        tn_put(p, ", position=%d", (int)definition->imm.i);
    } else if (definition->imm.i != TN_GLOBAL) {
        tn_put(p, ", scope=\"%s\"", tn_scope_spellings[definition->imm.i]);
    }
    tn_put(p, ")");
}

static void put_simple_statement(tn_printer *p, tn_node statement, const char *allocator) {
    tn_put_preamble(p, statement->at, statement->count);
    tn_put_indent(p);
    switch (statement->kind) {
    case TN_STORE:
        tn_put_access(p, tn_buffer_of(statement), statement->at + 2, statement->count - 2);
        tn_put(p, " = ");
        tn_put_value(p, tn_value_of(statement));
        break;
    case TN_BIND:
        tn_put(p, "%s: T.let[T.%s] = ", tn_define_name(p, tn_var_of(statement)),
               tn_dtype_name(p->cx, tn_var_of(statement)->dtype));
        tn_put_value(p, tn_value_of(statement));
        break;
    case TN_ALLOC: put_buffer_definition(p, statement, allocator); break;
    case TN_OUTPUT: put_buffer_definition(p, statement, "output_buffer"); break;
    case TN_VIEW: put_buffer_definition(p, statement, "decl_buffer"); break;
    case TN_ASSERT:
        tn_put(p, "assert ");
        tn_put_value(p, tn_condition(statement));
        tn_put(p, ", ");
        tn_put_quoted(p, statement->name);
        break;
    case TN_INVOKE:
        tn_put_callee(p, "Module", statement);
        tn_put(p, "(");
        tn_put_values(p, statement->at + 1, statement->count - 1);
        tn_put(p, ")");
        break;
    default: tn_put_value(p, statement);
    }
    tn_put_origin(p, statement->kind == TN_INVOKE ? statement->name : NULL);
}

void tn_put_statement(tn_printer *p, tn_node statement) {
    switch (statement->kind) {
    case TN_SEQ:
        TN_EACH (inner, *statement) tn_put_statement(p, *inner);
        break;
    case TN_FOR: put_loops(p, statement); break;
    case TN_IF: put_if(p, statement); break;
    case TN_WHILE: put_while(p, statement); break;
    case TN_BLOCK: put_block(p, statement); break;
    default: put_simple_statement(p, statement, "alloc_buffer");
    }
}

/* TVM's schedules know a temporary only if it belongs to the root block. */
void tn_put_function_body(tn_printer *p, tn_node body) {
    if (body->kind != TN_SEQ || !tn_collect(p->cx, body, TN_BLOCK).count) {
        put_statements(p, body);
        return;
    }
    TN_EACH (statement, *body) {
        if ((*statement)->kind == TN_ALLOC)
            put_simple_statement(p, *statement, "sblock_alloc_buffer");
        else
            tn_put_statement(p, *statement);
    }
}
