/* The figures behind /metrics, /healthz and the progress of copies. */
#pragma once

#include "monitor/report.h"

/* A Reporter, whose context is the Executor. It waits for the coordinator. */
void metrics_collect(void *executor, Report *report);
