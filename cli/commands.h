/* One function for each command. */
#pragma once

#include "cli/options.h"

cli_command cli_compile, cli_run, cli_bench, cli_inspect, cli_verify;
