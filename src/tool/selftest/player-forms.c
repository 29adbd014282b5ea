/* player-forms.c - call each form of copy, fill, hint and graph node on a block from malloc. */
#include "tool/selftest/player.h"

#include <stdio.h>
#include <string.h>

enum { ROWS = 2, ROW = COPY_SIZE / ROWS, PITCH = ROW + 512, IN_STREAM_ORDER = 1 };

/* A letter for each argument:
 *   h the block     d the device      y the array      t f to and from, by the direction
 *   n the size      k a small count   s the stream     x the context       0 1 those numbers
 *   2 3 P a flat, a deep or a peer copy                T F N lists of one to, from and size
 *   H a list of the block    o an order of access      z a zero in memory  B a deep batch
 *   L a location    l a list of one   C M G the parameters of a copy, a fill or any node
 *   g the graph     e its executable  v its node       V where a new node goes */
static const struct form {
	const char *name;
	const char *suffix; /* of its per-thread variant */
	const char *arguments;
} forms[] = {
	{ "cuMemcpy", "_ptds", "tfn" },
	{ "cuMemcpyHtoD_v2", "_ptds", "dhn" },
	{ "cuMemcpyDtoH_v2", "_ptds", "hdn" },
	{ "cuMemcpyHtoA_v2", "_ptds", "y0hn" },
	{ "cuMemcpyAtoH_v2", "_ptds", "hy0n" },
	{ "cuMemcpy2D_v2", "_ptds", "2" },
	{ "cuMemcpy2DUnaligned_v2", "_ptds", "2" },
	{ "cuMemcpy3D_v2", "_ptds", "3" },
	{ "cuMemcpy3DPeer", "_ptds", "P" },
	{ "cuMemcpyAsync", "_ptsz", "tfns" },
	{ "cuMemcpyHtoDAsync_v2", "_ptsz", "dhns" },
	{ "cuMemcpyDtoHAsync_v2", "_ptsz", "hdns" },
	{ "cuMemcpyHtoAAsync_v2", "_ptsz", "y0hns" },
	{ "cuMemcpyAtoHAsync_v2", "_ptsz", "hy0ns" },
	{ "cuMemcpy2DAsync_v2", "_ptsz", "2s" },
	{ "cuMemcpy3DAsync_v2", "_ptsz", "3s" },
	{ "cuMemcpy3DPeerAsync", "_ptsz", "Ps" },
	{ "cuMemcpyBatchAsync", "_ptsz", "TFN1oz1zs" },
	{ "cuMemcpyBatchAsync_v2", "_ptsz", "TFN1oz1s" },
	{ "cuMemcpy3DBatchAsync", "_ptsz", "1Bz0s" },
	{ "cuMemcpy3DBatchAsync_v2", "_ptsz", "1B0s" },
	{ "cuMemcpyWithAttributesAsync", "_ptsz", "tfnos" },
	{ "cuMemcpy3DWithAttributesAsync", "_ptsz", "B0s" },
	{ "cuMemcpyDtoD_v2", "_ptds", "tfn" },
	{ "cuMemcpyDtoA_v2", "_ptds", "y0hn" },
	{ "cuMemcpyAtoD_v2", "_ptds", "hy0n" },
	{ "cuMemcpyPeer", "_ptds", "txfxn" },
	{ "cuMemcpyDtoDAsync_v2", "_ptsz", "tfns" },
	{ "cuMemcpyPeerAsync", "_ptsz", "txfxns" },
	{ "cuMemsetD8_v2", "_ptds", "h0k" },
	{ "cuMemsetD16_v2", "_ptds", "h0k" },
	{ "cuMemsetD32_v2", "_ptds", "h0k" },
	{ "cuMemsetD2D8_v2", "_ptds", "hn0k1" },
	{ "cuMemsetD2D16_v2", "_ptds", "hn0k1" },
	{ "cuMemsetD2D32_v2", "_ptds", "hn0k1" },
	{ "cuMemsetD8Async", "_ptsz", "h0ks" },
	{ "cuMemsetD16Async", "_ptsz", "h0ks" },
	{ "cuMemsetD32Async", "_ptsz", "h0ks" },
	{ "cuMemsetD2D8Async", "_ptsz", "hn0k1s" },
	{ "cuMemsetD2D16Async", "_ptsz", "hn0k1s" },
	{ "cuMemsetD2D32Async", "_ptsz", "hn0k1s" },
	{ "cuMemAdvise", "", "hn10" },
	{ "cuMemAdvise_v2", "", "hn1L" },
	{ "cuMemPrefetchAsync", "_ptsz", "hn0s" },
	{ "cuMemPrefetchAsync_v2", "_ptsz", "hnL0s" },
	{ "cuMemPrefetchBatchAsync", "_ptsz", "HN1lz10s" },
	{ "cuMemDiscardBatchAsync", "_ptsz", "HN10s" },
	{ "cuMemDiscardAndPrefetchBatchAsync", "_ptsz", "HN1lz10s" },
	{ "cuStreamAttachMemAsync", "_ptsz", "shn1" },
	{ "cuPointerSetAttribute", "", "o6h" },
	{ "cuGraphAddMemcpyNode", "", "Vg00Cx" },
	{ "cuGraphMemcpyNodeSetParams", "", "vC" },
	{ "cuGraphExecMemcpyNodeSetParams", "", "evCx" },
	{ "cuGraphAddMemsetNode", "", "Vg00Mx" },
	{ "cuGraphMemsetNodeSetParams", "", "vM" },
	{ "cuGraphExecMemsetNodeSetParams", "", "evMx" },
	{ "cuGraphAddNode", "", "Vg00G" },
	{ "cuGraphAddNode_v2", "", "Vg000G" },
	{ "cuGraphNodeSetParams", "", "vG" },
	{ "cuGraphExecNodeSetParams", "", "evG" },
};

const size_t form_count = PIN_COUNT_OF(forms);

/* All that an argument can be, or point to. */
struct stock {
	char *host;
	CUstream stream;
	uint64_t to;
	uint64_t from;
	uint64_t size;
	uint64_t zero;
	uint64_t hosts[1];
	int order[6]; /* CUmemcpyAttributes */
	struct cuda_location location;
	struct cuda_copy_2d flat;
	struct cuda_copy_3d deep;
	struct cuda_copy_3d peer;
	struct cuda_batch_3d batch;
	struct cuda_node copy_node;
	struct cuda_node fill_node;
	CUgraph graph;
	CUgraphExec executable;
	CUgraphNode node;
};

static void lay_out_copies(struct stock *stock, const struct lane *lane, bool is_upload)
{
	struct cuda_end_3d host = { .x = 64,
				    .y = 1,
				    .type = CU_MEMORYTYPE_HOST,
				    .host = stock->host,
				    .pitch = PITCH,
				    .height = ROWS + 1 };
	struct cuda_end_3d device = {
		.type = CU_MEMORYTYPE_DEVICE, .device = lane->device, .pitch = ROW, .height = ROWS
	};
	struct cuda_end_2d flat_host = { 64,   1,    CU_MEMORYTYPE_UNIFIED, NULL, AT(stock->host),
					 NULL, PITCH };
	struct cuda_end_2d flat_device = {
		0, 0, CU_MEMORYTYPE_DEVICE, NULL, lane->device, NULL, ROW
	};

	stock->flat = (struct cuda_copy_2d){ is_upload ? flat_host : flat_device,
					     is_upload ? flat_device : flat_host, ROW, ROWS };
	stock->deep = (struct cuda_copy_3d){ is_upload ? host : device, is_upload ? device : host,
					     ROW, ROWS, 2 };
	stock->peer = stock->deep;
	stock->peer.source.peer = stock->peer.destination.peer = lane->context;
	stock->batch = (struct cuda_batch_3d){ .source = { .type = 1, .pointer = stock->from },
					       .destination = { .type = 1, .pointer = stock->to },
					       .width = ROW,
					       .height = ROWS,
					       .depth = 1,
					       .access_order = IN_STREAM_ORDER };
	host.x = host.y = 0;
	stock->copy_node.type = CU_GRAPH_NODE_TYPE_MEMCPY;
	stock->copy_node.copy.context = lane->context;
	stock->copy_node.copy.parameters =
		(struct cuda_copy_3d){ is_upload ? host : device, is_upload ? device : host, ROW, 1,
				       1 };
	stock->fill_node.type = CU_GRAPH_NODE_TYPE_MEMSET;
	stock->fill_node.fill =
		(struct cuda_fill){ AT(stock->host), ROW, 0, 1, ROW, 1, lane->context };
}

static uintptr_t argument(char letter, struct stock *stock, const struct lane *lane, bool is_upload)
{
	const uintptr_t values[] = {
		['h'] = AT(stock->host),
		['d'] = lane->device,
		['y'] = AT(lane->array),
		['t'] = stock->to,
		['f'] = stock->from,
		['n'] = COPY_SIZE,
		['k'] = 1000,
		['s'] = AT(stock->stream),
		['x'] = AT(lane->context),
		['1'] = 1,
		['6'] = 6,
		['2'] = AT(&stock->flat),
		['3'] = AT(&stock->deep),
		['P'] = AT(&stock->peer),
		['T'] = AT(&stock->to),
		['F'] = AT(&stock->from),
		['N'] = AT(&stock->size),
		['H'] = AT(stock->hosts),
		['o'] = AT(stock->order),
		['z'] = AT(&stock->zero),
		['B'] = AT(&stock->batch),
		['L'] = CU_MEM_LOCATION_TYPE_DEVICE,
		['l'] = AT(&stock->location),
		['C'] = AT(&stock->copy_node.copy.parameters),
		['M'] = AT(&stock->fill_node.fill),
		['G'] = AT(is_upload ? &stock->copy_node : &stock->fill_node),
		['g'] = AT(stock->graph),
		['e'] = AT(stock->executable),
		['v'] = AT(stock->node),
		['V'] = AT(&stock->node),
	};

	return values[(unsigned char)letter];
}

/* A node that is to be changed starts out on the program's pinned memory. */
static void make_graph(struct stock *stock, struct lane *lane, const char *arguments,
		       bool is_upload)
{
	struct cuda_copy_3d copy = stock->copy_node.copy.parameters;
	struct cuda_fill fill = stock->fill_node.fill;

	(is_upload ? &copy.source : &copy.destination)->host = lane->pinned;
	fill.destination = lane->device;
	GPU_CALL(cuGraphCreate, &stock->graph, 0);
	if (strchr(arguments, 'V'))
		return;
	if (strchr(arguments, 'M') || (strchr(arguments, 'G') && !is_upload))
		CALL(lane, "cuGraphAddMemsetNode", AT(&stock->node), AT(stock->graph), 0, 0,
		     AT(&fill), AT(lane->context));
	else
		CALL(lane, "cuGraphAddMemcpyNode", AT(&stock->node), AT(stock->graph), 0, 0,
		     AT(&copy), AT(lane->context));
	if (strchr(arguments, 'e'))
		GPU_CALL(cuGraphInstantiateWithFlags, &stock->executable, stock->graph, 0);
}

/* The copies would register a block that the graph knows as pageable. */
static void run_graph(struct stock *stock, struct lane *lane)
{
	if (!stock->executable)
		GPU_CALL(cuGraphInstantiateWithFlags, &stock->executable, stock->graph, 0);
	warm(lane);
	GPU_CALL(cuGraphLaunch, stock->executable, lane->stream);
	GPU_CALL(cuStreamSynchronize, lane->stream);
	GPU_CALL(cuGraphExecDestroy, stock->executable);
	GPU_CALL(cuGraphDestroy, stock->graph);
}

/* Only a plain copy has used its host memory when it returns. */
static bool is_plain_copy(const char *name)
{
	return strncmp(name, "cuMemcpy", strlen("cuMemcpy")) == 0 && !strstr(name, "DtoD") &&
	       !strstr(name, "DtoA") && !strstr(name, "AtoD") && !strstr(name, "MemcpyPeer");
}

bool is_graph_form(size_t form)
{
	return strpbrk(forms[form].arguments, "vV");
}

void use_form(struct lane *lane, size_t index, bool is_per_thread, bool is_upload, bool is_busy)
{
	const struct form *form = &forms[index];
	const size_t span = 4 * COPY_SIZE;
	bool is_batch = strpbrk(form->arguments, "oBN");
	bool takes_stream = strchr(form->arguments, 's');
	bool names_none = takes_stream && (is_per_thread || !is_batch) && pick(lane, 2);
	struct stock stock = { .host = lane->block + pick(lane, (lane->size - span) / 256) * 256,
			       .stream = names_none ? NULL : lane->stream,
			       .size = COPY_SIZE,
			       .order = { IN_STREAM_ORDER },
			       .location = { CU_MEM_LOCATION_TYPE_DEVICE, 0 } };
	uintptr_t words[9] = { 0 };
	char name[64];

	is_upload = strstr(form->name, "Hto") || (is_upload && !strstr(form->name, "toH"));
	stock.hosts[0] = AT(stock.host);
	stock.to = is_upload ? lane->device : AT(stock.host);
	stock.from = is_upload ? AT(stock.host) : lane->device;
	lay_out_copies(&stock, lane, is_upload);
	snprintf(name, sizeof(name), "%s%s", form->name, is_per_thread ? form->suffix : "");
	if (is_graph_form(index))
		make_graph(&stock, lane, form->arguments, is_upload);
	for (size_t i = 0; form->arguments[i]; i++)
		words[i] = argument(form->arguments[i], &stock, lane, is_upload);
	if (is_busy && takes_stream)
		GPU_CALL(cuMemcpyHtoDAsync_v2, lane->device + span, lane->pinned, COPY_SIZE,
			 stock.stream
				 ?: is_per_thread ? CU_STREAM_PER_THREAD
						  : NULL);
	call_with(lane, name, words);
	if (stock.graph)
		run_graph(&stock, lane);
	if (!is_plain_copy(name) || is_batch)
		GPU_CALL(cuCtxSynchronize);
	if (!strstr(name, "Discard")) /* which leaves anything there */
		observe_memory(lane, "block", stock.host, span);
	scribble(lane, stock.host, span);
	GPU_CALL(cuCtxSynchronize);
	if (strchr(form->arguments, 'y'))
		CALL(lane, "cuMemcpyAtoH_v2", AT(lane->pinned), AT(lane->array), 0, COPY_SIZE);
	else
		GPU_CALL(cuMemcpyDtoH_v2, lane->pinned, lane->device, COPY_SIZE);
	observe_memory(lane, "device", lane->pinned, COPY_SIZE);
}
