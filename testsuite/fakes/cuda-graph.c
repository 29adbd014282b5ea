/* cuda-graph.c - the fake libcuda's graphs: a row of linear copies, and the user objects that they
 * keep.  A graph has worked out how to reach its memory, so that must stay as it was. */
#include "cuda-fake.h"

#include <stdlib.h>

enum { MOST_NODES = 16 };

struct CUgraphNode_st {
	struct work work;
	uint64_t ids[2]; /* of the ranges at its two ends, or 0 */
	int index;
};

struct CUuserObject_st {
	void (*destroy)(void *arg);
	void *arg;
	int references;
};

/* An executable graph is a copy of one. */
struct CUgraph_st {
	uint64_t id;
	int node_count;
	int object_count;
	struct CUgraphNode_st nodes[MOST_NODES];
	CUuserObject objects[MOST_NODES];
};

CUgraph new_graph(void)
{
	static uint64_t last_id;
	CUgraph graph = fake_new(sizeof(*graph));

	graph->id = ++last_id;
	return graph;
}

static uint64_t id_at(const void *address)
{
	const struct fake_range *range = address ? fake_range_overlapping(address, 1) : NULL;

	return range ? range->id : 0;
}

static CUresult set_work(CUgraphNode node, struct work work)
{
	if (!work.source && !id_at(work.destination))
		return CUDA_ERROR_INVALID_VALUE;
	node->work = work;
	node->ids[0] = id_at(work.source);
	node->ids[1] = id_at(work.destination);
	return CUDA_SUCCESS;
}

static CUresult add_work(CUgraphNode *node, CUgraph graph, struct work work)
{
	if (graph->node_count == MOST_NODES)
		fake_violation("the fake's graphs have only %d nodes", MOST_NODES);
	*node = &graph->nodes[graph->node_count];
	(*node)->index = graph->node_count;
	CUresult result = set_work(*node, work);

	graph->node_count += result == CUDA_SUCCESS;
	return result;
}

void capture_work(CUgraph graph, const struct work *work)
{
	if (work->size)
		add_work(&(CUgraphNode){ NULL }, graph, *work);
}

/* The real driver calls the destructor on a thread of its own. */
static void *destroy_object(void *object)
{
	((CUuserObject)object)->destroy(((CUuserObject)object)->arg);
	free(object);
	return NULL;
}

static void release_object(void *object)
{
	pthread_t thread;

	if (--((CUuserObject)object)->references > 0)
		return;
	if (pthread_create(&thread, NULL, destroy_object, object) != 0 ||
	    pthread_detach(thread) != 0)
		fake_violation("cannot start a thread");
}

CUresult destroy_graph(CUgraph graph)
{
	if (!graph)
		return CUDA_ERROR_INVALID_VALUE;
	for (int i = 0; i < graph->object_count; i++)
		release_object(graph->objects[i]);
	free(graph);
	return CUDA_SUCCESS;
}

static CUresult instantiate(CUgraphExec *executable, CUgraph graph)
{
	CUgraph copy = new_graph();

	*copy = *graph;
	for (int i = 0; i < copy->object_count; i++)
		copy->objects[i]->references++;
	return GIVE(executable, (CUgraphExec)copy);
}

static CUresult launch(CUgraph graph, CUstream stream)
{
	for (const struct CUgraphNode_st *node = graph->nodes;
	     node < graph->nodes + graph->node_count; node++) {
		if (node->ids[0] != id_at(node->work.source) ||
		    node->ids[1] != id_at(node->work.destination))
			fake_violation(
				"memory that a graph names has been pinned or unpinned since");
		queue_work(stream, node->work);
	}
	for (int i = 0; i < graph->object_count; i++) {
		graph->objects[i]->references++;
		queue_work(stream, (struct work){ .callback = release_object,
						  .arg = graph->objects[i],
						  .is_internal = true });
	}
	return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned int flags)
{
	return CUDA_CALL(NEEDS_NOTHING,
			 flags ? CUDA_ERROR_INVALID_VALUE : GIVE(graph, new_graph()));
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
				     unsigned long long flags)
{
	return CUDA_CALL(NEEDS_CONTEXT, flags || !graph ? CUDA_ERROR_INVALID_VALUE
							: instantiate(executable, graph));
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
	return CUDA_CALL(NEEDS_HEALTH,
			 resolve_stream_for_work(&stream) ?: launch((CUgraph)executable, stream));
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
	return CUDA_CALL(NEEDS_NOTHING, destroy_graph((CUgraph)executable));
}

static char *address_of(const struct cuda_end_3d *end)
{
	return end->type == CU_MEMORYTYPE_HOST ? end->host : (char *)(uintptr_t)end->device;
}

static struct work of_copy(const struct cuda_copy_3d *copy)
{
	return (struct work){ .destination = address_of(&copy->destination),
			      .source = address_of(&copy->source),
			      .size = copy->width };
}

static struct work of_fill(const struct cuda_fill *fill)
{
	return (struct work){ .destination = (char *)(uintptr_t)fill->destination,
			      .size = fill->width };
}

static struct work of_node(const struct cuda_node *node)
{
	return node->type == CU_GRAPH_NODE_TYPE_MEMCPY ? of_copy(&node->copy.parameters)
						       : of_fill(&node->fill);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
#define ADD(name, convert, ...)                                                           \
	DEFINE(name, (CUgraphNode * node, CUgraph graph, const void *after, __VA_ARGS__), \
	       NEEDS_NOTHING, add_work(node, graph, convert(given)))
#define SET(name, executables_name, type, convert)                                            \
	DEFINE(name, (CUgraphNode node, const struct type *given), NEEDS_NOTHING,             \
	       set_work(node, convert(given)))                                                \
	DEFINE(executables_name, (CUgraph graph, CUgraphNode node, const struct type *given), \
	       NEEDS_NOTHING, set_work(&graph->nodes[node->index], convert(given)))

ADD(cuGraphAddMemcpyNode, of_copy, size_t count, const struct cuda_copy_3d *given)
ADD(cuGraphAddMemsetNode, of_fill, size_t count, const struct cuda_fill *given)
ADD(cuGraphAddNode, of_node, size_t count, const struct cuda_node *given)
ADD(cuGraphAddNode_v2, of_node, const void *edges, size_t count, const struct cuda_node *given)
SET(cuGraphMemcpyNodeSetParams, cuGraphExecMemcpyNodeSetParams, cuda_copy_3d, of_copy)
SET(cuGraphMemsetNodeSetParams, cuGraphExecMemsetNodeSetParams, cuda_fill, of_fill)
SET(cuGraphNodeSetParams, cuGraphExecNodeSetParams, cuda_node, of_node)

static CUresult create_object(CUuserObject *object, void *arg, void (*destroy)(void *),
			      unsigned int count)
{
	*object = fake_new(sizeof(**object));
	**object = (struct CUuserObject_st){ destroy, arg, (int)count };
	return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *arg, void (*destroy)(void *),
			    unsigned int count, unsigned int flags)
{
	return CUDA_CALL(NEEDS_NOTHING, flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC || count == 0
						? CUDA_ERROR_INVALID_VALUE
						: create_object(object, arg, destroy, count));
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned int count)
{
	return CUDA_CALL(NEEDS_NOTHING, count == 1 ? (release_object(object), CUDA_SUCCESS)
						   : CUDA_ERROR_NOT_SUPPORTED);
}

static CUresult retain_object(CUgraph graph, CUuserObject object, unsigned int flags)
{
	if (graph->object_count == MOST_NODES)
		return CUDA_ERROR_OUT_OF_MEMORY;
	object->references += !(flags & CU_GRAPH_USER_OBJECT_MOVE);
	graph->objects[graph->object_count++] = object;
	return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned int count,
				 unsigned int flags)
{
	return CUDA_CALL(NEEDS_NOTHING, count == 1 ? retain_object(graph, object, flags)
						   : CUDA_ERROR_NOT_SUPPORTED);
}

DEFINE(cuGraphGetNodes, (CUgraph graph, CUgraphNode *nodes, size_t *count), NEEDS_NOTHING,
       nodes ? CUDA_ERROR_NOT_SUPPORTED : GIVE(count, (size_t)graph->node_count))

static CUresult describe_capture(CUstream stream, uint64_t *id, CUgraph *graph)
{
	if (id && stream->capture)
		*id = stream->graph->id;
	if (graph)
		*graph = stream->capture ? stream->graph : NULL;
	return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, uint64_t *id,
				   CUgraph *graph, const CUgraphNode **last, size_t *count)
{
	return CUDA_CALL(NEEDS_HEALTH, resolve_stream(&stream)
					       ?: capture_status(stream, status)
					       ?: describe_capture(stream, id, graph));
}
/* NOLINTEND(misc-unused-parameters) */
