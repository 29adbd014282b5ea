/* visit.h - borrow the calling thread for driver calls, and leave it as found.
 *
 * During a visit a live context is current, and the capture mode is relaxed so
 * that no call can spoil a graph capture.  A visit starts zeroed, and ends with
 * visit_end() whether or not it began well. */
#ifndef PLUGIN_CUDA_VISIT_H
#define PLUGIN_CUDA_VISIT_H

#include "context.h"

struct visit {
	struct context *context;
	CUstreamCaptureMode callers_mode;
	bool is_relaxed;
	bool is_in_primary_for_green;
	int pushes;
};

/* For calls that need no context. */
struct cuda_status visit_relax(struct visit *visit);

/* Visits the caller's current context, else one that is alive, else gives CONTEXT_GONE.
 * `ordinal` is the device to prefer, or -1. */
struct cuda_status visit_existing(struct visit *visit, int ordinal);

/* As visit_existing(), but as a last resort has the program's runtime start a device, or starts
 * one. */
struct cuda_status visit_any(struct visit *visit, int ordinal);

/* The primary context of the device that visit_any() would use. */
struct cuda_status visit_lasting(struct visit *visit, int ordinal);

/* These give CONTEXT_GONE if it has ended, or there is none. */
struct cuda_status visit_context(struct visit *visit, struct context *context);
struct cuda_status visit_numbered(struct visit *visit, uint64_t serial);
struct cuda_status visit_current(struct visit *visit);

struct cuda_status visit_stream(struct visit *visit, CUstream stream);

/* Makes a green context current again, if its primary one has stood in for it. */
void visit_leave_primary(struct visit *visit);

void visit_end(struct visit *visit);

#endif
