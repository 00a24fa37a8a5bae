/* Reading the statements of tensor functions. */
#include "script/reader.h"

static tn_node read_suite(tn_reader *r, tn_syntax suite, tn_block_header *block) {
    tn_name_scope scope;
    tn_open_scope(r, &scope);
    tn_node body = tn_read_statements(r, suite, block);
    tn_close_scope(r);
    return body;
}

/* The target is read as a load, which checks its indices and turns a slice into a vector. */
static void add_store(tn_reader *r, const tn_value *target, const tn_value *value) {
    tn_node load = tn_as_expr(r, target, TN_VOID);
    if (load->kind != TN_LOAD || tn_buffer_of(load)->kind != TN_VAR) tn_refuse(r, target, "this cannot be assigned to");
    tn_node stored = tn_as_element(r, value, load->dtype);
    tn_point_at(r, value);
    tn_add_statement(r, tn_store(r->cx, tn_buffer_of(load), stored, load->at + 1));
}

static void read_update(tn_reader *r, tn_syntax update) {
    if (update->at[0]->kind != TN_PY_SUBSCRIPT)
        tn_refuse(r, update->at[0], "only an element of a buffer can be updated; mutable scalars are not supported");
    tn_value target = tn_read_value(r, update->at[0]), operand = tn_read_value(r, update->at[1]);
    tn_value value = tn_apply_operator(r, update->text, update->position, &target, &operand);
    add_store(r, &target, &value);
}

/* Python would change the outer variable, where a new definition only hides it. */
void tn_refuse_mutation(tn_reader *r, tn_syntax target) {
    if (target->kind == TN_PY_TUPLE)
        TN_EACH (name, *target) tn_refuse_mutation(r, *name);
    if (target->kind != TN_PY_NAME || tn_map_get(&r->scope->values, target->text)) return;
    for (const tn_name_scope *scope = r->scope; scope != r->function.scope->outer; scope = scope->outer)
        if (tn_map_get(&scope->values, target->text))
            tn_refuse(r, target, "'%s' belongs to an outer block, and mutable scalars are not supported; use a buffer",
                      target->text);
}

static bool is_computed(const tn_value *value) {
    return value->kind == TN_VALUE_NODE && tn_has_flag(value->node, TN_EXPR) && !value->is_inline &&
           value->node->kind != TN_VAR;
}

/* Names `value`. An expression is computed here, and so holds the memory that it reads as it is now. */
static void define(tn_reader *r, tn_syntax target, const tn_value *value, tn_syntax annotation) {
    if (target->kind == TN_PY_TUPLE && value->kind == TN_VALUE_LIST && target->count == value->count) {
        for (int i = 0; i < value->count; i++) define(r, target->at[i], &value->at[i], NULL);
        return;
    }
    if (target->kind != TN_PY_NAME || (!annotation && !is_computed(value))) {
        tn_name_target(r, target, value);
        return;
    }
    tn_node expr = value->node;
    if (annotation) {
        tn_value stated = tn_read_value(r, annotation);
        tn_dtype type = tn_as_dtype(r, &stated);
        expr = tn_broadcast(r->cx, tn_as_element(r, value, type), type.lanes);
    }
    tn_value var = tn_node_value(r, tn_var(r->cx, target->text, expr->dtype));
    tn_add_statement(r, tn_bind(r->cx, var.node, expr));
    tn_name_target(r, target, &var);
}

static int definition_count(const tn_reader *r) {
    return r->function.statements->count + (r->function.block ? r->function.block->axes.count : 0);
}

static void read_assignment(tn_reader *r, tn_syntax assignment) {
    tn_syntax target = assignment->at[0];
    int definitions = definition_count(r);
    tn_value value = tn_read_assigned(r, assignment);
    if (target->kind == TN_PY_SUBSCRIPT) {
        tn_value element = tn_read_value(r, target);
        add_store(r, &element, &value);
        return;
    }
    if (!assignment->at[1] && definitions == definition_count(r)) tn_refuse_mutation(r, target);
    define(r, target, &value, assignment->at[1]);
}

static void read_for(tn_reader *r, tn_syntax statement) {
    tn_ctx *cx = r->cx;
    tn_value range = tn_read_value(r, statement->at[1]), loops = tn_items_of(&range);
    r->function.loop_depth += loops.count;
    if (r->function.loop_depth > TN_MAX_NESTING)
        tn_refuse(r, &range, "this is nested more than %d deep", TN_MAX_NESTING);
    tn_node *vars = TN_NEW(cx, tn_node, (size_t)loops.count);
    tn_value *counters = TN_NEW(cx, tn_value, (size_t)loops.count);
    r->target = statement->at[0];
    for (int i = 0; i < loops.count; i++) {
        const tn_value *parts = tn_as_kind(r, &loops.at[i], TN_VALUE_LOOP)->at;
        vars[i] = tn_index_var(cx, tn_target_name(r, i, "i"), parts[1].node);
        counters[i] = tn_node_value(r, tn_add(cx, tn_mul(cx, vars[i], parts[2].node), parts[0].node));
    }
    r->target = NULL;

    tn_name_scope scope;
    tn_open_scope(r, &scope);
    tn_value all = tn_list_value(r, TN_VALUE_LIST, counters, loops.count);
    tn_name_target(r, statement->at[0], loops.count == 1 ? counters : &all);
    tn_node nest = tn_read_statements(r, statement->at[2], NULL);
    tn_close_scope(r);
    for (int i = loops.count - 1; i >= 0; i--) nest = tn_for(cx, (tn_loop_kind)loops.at[i].variant, vars[i], nest);
    r->function.loop_depth -= loops.count;
    tn_add_statement(r, nest);
}

static tn_node read_condition(tn_reader *r, tn_syntax syntax) {
    tn_value condition = tn_read_value(r, syntax);
    return tn_as_condition(r, &condition);
}

static void read_if(tn_reader *r, tn_syntax statement) {
    tn_node condition = read_condition(r, statement->at[0]), then = read_suite(r, statement->at[1], NULL);
    tn_node otherwise = statement->at[2] ? read_suite(r, statement->at[2], NULL) : NULL;
    tn_add_statement(r, tn_if(r->cx, condition, then, otherwise));
}

static void read_while(tn_reader *r, tn_syntax statement) {
    tn_node condition = read_condition(r, statement->at[0]), body = read_suite(r, statement->at[1], NULL);
    tn_add_statement(r, tn_while(r->cx, condition, body));
}

static void read_block(tn_reader *r, const char *name, tn_syntax suite) {
    tn_ctx *cx = r->cx;
    tn_block_header header = {0};
    tn_node body = read_suite(r, suite, &header);
    tn_node children[] = {tn_list(cx, header.axes.at, header.axes.count),
                          tn_list(cx, header.reads.at, header.reads.count),
                          tn_list(cx, header.writes.at, header.writes.count),
                          header.where,
                          header.init,
                          body};
    tn_add_statement(r, tn_make(cx, TN_HEADER(.kind = TN_BLOCK, .name = name), children, TN_COUNT(children)));
}

static void read_with(tn_reader *r, tn_syntax statement) {
    tn_value context = tn_read_value(r, statement->at[0]);
    tn_block_header *header = r->function.block;
    if (context.kind != TN_VALUE_CONTEXT || (context.variant != TN_IN_BLOCK && context.variant != TN_IN_INIT))
        tn_refuse_value(r, &context, "T.sblock(...) or T.init()");
    if (context.variant == TN_IN_BLOCK)
        read_block(r, context.text, statement->at[1]);
    else if (header && !header->init)
        header->init = read_suite(r, statement->at[1], NULL);
    else
        tn_refuse(r, &context, "T.init must stand directly in a T.sblock, once");
}

/* The message is a string, or as TVM prints it: ("Kind", ["part", ...]). */
static void read_assert(tn_reader *r, tn_syntax statement) {
    tn_node condition = read_condition(r, statement->at[0]);
    tn_value message = {.kind = TN_VALUE_STRING, .text = "an assertion failed"};
    if (statement->at[1]) message = tn_read_value(r, statement->at[1]);
    tn_value parts = tn_items_of(message.kind == TN_VALUE_LIST && message.count == 2 ? &message.at[1] : &message);
    tn_text text = {0};
    TN_EACH (part, parts) tn_append(r->cx, &text, "%s", tn_as_string(r, part));
    tn_add_statement(r, tn_assert(r->cx, condition, tn_text_chars(&text)));
}

tn_node tn_read_statements(tn_reader *r, tn_syntax suite, tn_block_header *block) {
    tn_nodes statements = {0}, *outer_statements = r->function.statements;
    tn_block_header *outer_block = r->function.block;
    r->function.statements = &statements;
    r->function.block = block;
    TN_EACH (statement, *suite) {
        switch ((*statement)->kind) {
        case TN_PY_ASSIGN: read_assignment(r, *statement); break;
        case TN_PY_UPDATE: read_update(r, *statement); break;
        case TN_PY_FOR: read_for(r, *statement); break;
        case TN_PY_IF: read_if(r, *statement); break;
        case TN_PY_WHILE: read_while(r, *statement); break;
        case TN_PY_WITH: read_with(r, *statement); break;
        case TN_PY_ASSERT: read_assert(r, *statement); break;
        default: tn_read_effect(r, *statement);
        }
    }
    r->function.statements = outer_statements;
    r->function.block = outer_block;
    return tn_seq(r->cx, statements.at, statements.count);
}
