#include "support/harness.h"

#include <string.h>

#include "script/script.h"

static void call_body(tn_ctx *cx, void *body) { (*(void (**)(tn_ctx *))body)(cx); }

void tn_run_in_context(void (*body)(tn_ctx *)) {
    tn_ctx *cx = tn_ctx_new();
    bool passed = tn_try(cx, call_body, (void *)&body);
    if (!passed) print_error("%s\n", cx->error);
    tn_ctx_free(cx);
    assert_true(passed);
}

void tn_expect_failure(tn_ctx *cx, void (*body)(tn_ctx *, void *), void *arg, const char *part) {
    if (tn_try(cx, body, arg)) tn_fail(cx, "expected the failure \"%s\", but there was none", part);
    if (cx->internal || !strstr(cx->error, part)) tn_fail(cx, "expected \"%s\" in: %s", part, cx->error);
}

void tn_expect_round_trip(tn_ctx *cx, tn_node module) {
    const char *text = tn_print(cx, module, true);
    tn_node parsed = tn_parse(cx, "printed.py", text);
    if (!tn_equal(cx, module, parsed))
        tn_fail(cx, "this text\n%s\nparses to another module:\n%s", text, tn_print(cx, parsed, true));
}
