/* patterns.h - the ways of using a heap that workloads are made of. */
#ifndef PIN_WORKLOADS_PATTERNS_H
#define PIN_WORKLOADS_PATTERNS_H

#include "tool/workloads/workloads.h"

/* On one thread. */
void run_pair(struct trial *trial, const struct shape *shape);
void run_burst(struct trial *trial, const struct shape *shape);
void run_churn(struct trial *trial, const struct shape *shape);
void run_staging(struct trial *trial, const struct shape *shape);
void run_first(struct trial *trial, const struct shape *shape);
void run_lookups(struct trial *trial, const struct shape *shape);

/* On several. */
void run_handoff(struct trial *trial, const struct shape *shape);
void run_server(struct trial *trial, const struct shape *shape);
void run_dealt(struct trial *trial, const struct shape *shape);
void run_relay(struct trial *trial, const struct shape *shape);
void run_crates(struct trial *trial, const struct shape *shape);
void run_spread(struct trial *trial, const struct shape *shape);
void run_crowd(struct trial *trial, const struct shape *shape);

#endif
