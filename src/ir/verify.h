/* The rules that every module keeps between passes. */
#pragma once

#include "ir/node.h"

/* Fails, naming the function and the rule broken, unless the children, types, scopes and calls are well formed. */
void tn_verify(tn_ctx *cx, tn_node module);
