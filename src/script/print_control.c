/* Printing a graph's branches and loops, in the forms that read_control.c describes. */
#include "script/printer.h"

static int assigned_count(tn_node control) {
    return (control->kind == TN_REPEAT ? tn_control_input(control) : tn_control_vars(control))->count;
}

static void put_declarations(tn_printer *p, tn_node control) {
    tn_node vars = tn_control_vars(control);
    TN_EACH (size, *tn_control_sizes(control)) {
        tn_put_indent(p);
        tn_put(p, "%s = R.size()\n", tn_define_name(p, *size));
    }
    for (int i = 0; i < vars->count; i++) {
        tn_put_indent(p);
        tn_put(p, "%s = R.variable(", tn_define_name(p, vars->at[i]));
        tn_put_tensor_type(p, vars->at[i]->type, false);
        if (control->kind == TN_REPEAT && i < assigned_count(control)) {
            tn_put(p, ", ");
            tn_put_value(p, tn_control_input(control)->at[i]);
        }
        tn_put(p, ")\n");
    }
}

static void put_suite(tn_printer *p, tn_node control, tn_node suite) {
    tn_node vars = tn_control_vars(control), results = tn_suite_results(suite);
    int scope = tn_open_names(p);
    p->indent++;
    TN_EACH (statement, *tn_suite_body(suite)) tn_put_graph_statement(p, *statement);
    tn_put_indent(p);
    tn_put_values(p, vars->at, vars->count);
    tn_put(p, "%s", vars->count ? " = " : "pass");
    for (int i = 0; i < results->count; i++) {
        bool appends = i >= assigned_count(control);
        if (i) tn_put(p, ", ");
        if (appends) tn_put(p, "R.append(%s, ", tn_name_of(p, vars->at[i]));
        tn_put_value(p, results->at[i]);
        if (appends) tn_put(p, ")");
    }
    tn_put(p, "\n");
    p->indent--;
    tn_close_names(p, scope);
}

void tn_put_control(tn_printer *p, tn_node control) {
    bool repeats = control->kind == TN_REPEAT;
    put_declarations(p, control);
    tn_put_indent(p);
    tn_put(p, "%s ", repeats ? "while" : "if");
    tn_put_value(p, repeats ? tn_control_vars(control)->at[0] : tn_control_input(control));
    tn_put(p, ":");
    tn_put_origin(p, control->name);
    put_suite(p, control, control->at[TN_FIRST_SUITE]);
    if (repeats) return;
    tn_put_indent(p);
    tn_put(p, "else:\n");
    put_suite(p, control, control->at[TN_FIRST_SUITE + 1]);
}
