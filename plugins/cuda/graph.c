/* graph.c - give a graph a user object, whose destructor the driver calls when all is over. */
#include "graph.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

/* The driver's destructor has one reference, and the hold the other. */
struct graph_watch {
	atomic_int references;
};

void graph_watch_end(struct graph_watch *watch)
{
	if (atomic_fetch_sub(&watch->references, 1) == 1)
		free(watch);
}

static void on_destroyed(void *watch)
{
	graph_watch_end(watch);
}

bool graph_is_gone(struct graph_watch *watch)
{
	return atomic_load(&watch->references) == 1;
}

static struct cuda_status attach(CUgraph graph, struct graph_watch *watch)
{
	CUuserObject object = NULL;

	atomic_init(&watch->references, 2);
	struct cuda_status status =
		CALL(cuUserObjectCreate,
		     (&object, watch, on_destroyed, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC), "-> %p",
		     (void *)object);

	if (status.code) {
		atomic_store(&watch->references, 1);
		return status;
	}
	status = CALL(cuGraphRetainUserObject, (graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE),
		      "%p on %p", (void *)object, (void *)graph);
	if (status.code)
		INSIST(CALL(cuUserObjectRelease, (object, 1), "%p", (void *)object));
	return status;
}

int graph_watch_begin(CUstream stream, struct graph_watch **watch)
{
	CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
	CUgraph graph = NULL;

	if (!cuda.cuStreamGetCaptureInfo_v2 || !cuda.cuUserObjectCreate)
		return cuda.host->fail(
			ENOTSUP,
			"stream %p is capturing a graph, whose end a driver older than "
			"CUDA 11.3 does not tell",
			(void *)stream);
	struct cuda_status status =
		CALL(cuStreamGetCaptureInfo_v2, (stream, &capture, NULL, &graph, NULL, NULL),
		     "%p -> %d, %p", (void *)stream, capture, (void *)graph);

	if (status.code)
		return cuda_fail(EIO, status);
	if (capture != CU_STREAM_CAPTURE_STATUS_ACTIVE)
		return cuda.host->fail(ENOTSUP, "stream %p is capturing a graph that has failed",
				       (void *)stream);
	*watch = malloc(sizeof(**watch));
	if (!*watch)
		return cuda_fail(ENOMEM, CUDA_NO_MEMORY);
	status = attach(graph, *watch);
	if (!status.code)
		return 0;
	graph_watch_end(*watch);
	return cuda_fail(status.code == CUDA_ERROR_OUT_OF_MEMORY ? ENOMEM : EIO, status);
}
