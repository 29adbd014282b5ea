/* sysfs.c - the text of the driver's topology.  The NUMA nodes come first, then the GPUs.
 *
 * ROCr also insists on a CPU with a cache in each NUMA node, so those folders are made up too. */
#include "driver.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define TOPOLOGY "/sys/devices/virtual/kfd/kfd/topology/"
#define NUMA_NODE "/sys/devices/system/node/node"

enum { HEAP_SYSTEM = 0, HEAP_PUBLIC_VRAM = 1, LINK_HYPERTRANSPORT = 1, LINK_PCIE = 2 };
enum { DOORBELL_TYPE_2 = 2 << 12, SVM_SUPPORTED = 1 << 27 };

static const char gpu_properties[] =
	"simd_count 16\nsimd_per_cu 4\nmax_waves_per_simd 8\nwave_front_size 64\n"
	"array_count 1\nsimd_arrays_per_engine 1\ncu_per_simd_array 4\nmax_slots_scratch_cu 32\n"
	"lds_size_in_kb 64\ncaches_count 1\ngfx_target_version 90010\nvendor_id 4098\n"
	"device_id 29711\ndomain 64078\nfw_version 80\nsdma_fw_version 8\nnum_sdma_engines 2\n"
	"num_sdma_queues_per_engine 8\nnum_cp_queues 24\nmax_engine_clk_fcompute 1700\n";

static const struct {
	const char *name;
	const char *text;
} cpu_cache[] = { { "shared_cpu_list", "0" },
		  { "shared_cpu_map", "1" },
		  { "level", "1" },
		  { "type", "Data" },
		  { "size", "32K" },
		  { "coherency_line_size", "64" },
		  { "ways_of_associativity", "8" },
		  { "physical_line_partition", "1" } };

/* What follows the prefix; NULL if the path is NULL or lacks it. */
static const char *after(const char *path, const char *prefix)
{
	return path && strncmp(path, prefix, strlen(prefix)) == 0 ? path + strlen(prefix) : NULL;
}

static const char *after_number(const char *path, int *number)
{
	char *end;

	if (!path || !isdigit((unsigned char)*path))
		return NULL;
	*number = (int)strtol(path, &end, 10);
	return end;
}

static bool is(const char *path, const char *name)
{
	return path && strcmp(path, name) == 0;
}

static int node_count(void)
{
	return settings()->nodes + settings()->gpus;
}

/* Negative for a NUMA node. */
static int gpu_of(int node)
{
	return node - settings()->nodes;
}

static bool are_linked(int one, int other)
{
	int low = one < other ? one : other;
	int gpu = gpu_of(one < other ? other : one);

	if (one == other || gpu_of(low) >= 0)
		return false;
	if (gpu < 0)
		return !((settings()->lone_nodes >> one | settings()->lone_nodes >> other) & 1);
	return (gpu + settings()->first_node) % settings()->nodes == low;
}

/* The far end of a node's link with that index, or -1. */
static int link_target(int node, int index)
{
	for (int other = 0; other < node_count(); other++)
		if (are_linked(node, other) && index-- == 0)
			return other;
	return -1;
}

static int link_count(int node)
{
	int count = 0;

	for (int other = 0; other < node_count(); other++)
		count += are_linked(node, other);
	return count;
}

static void print_node(int node, FILE *stream)
{
	int gpu = gpu_of(node);

	fprintf(stream, "cpu_cores_count %d\nmem_banks_count 1\nio_links_count %d\n", gpu < 0,
		link_count(node));
	if (gpu < 0)
		return;
	fputs(gpu_properties, stream);
	fprintf(stream, "drm_render_minor %d\nlocation_id %d\nunique_id %d\ncapability %d\n",
		FIRST_RENDER_MINOR + gpu, (1 + gpu) << 8, FIRST_GPU_ID + gpu,
		DOORBELL_TYPE_2 | (settings()->has_svm ? SVM_SUPPORTED : 0));
}

static void print_bank(int node, FILE *stream)
{
	bool is_gpu = gpu_of(node) >= 0;
	uint64_t size = (uint64_t)16 << 30;

	if (!is_gpu)
		size = settings()->empty_nodes >> node & 1 ? 0 : settings()->node_bytes;
	fprintf(stream, "heap_type %d\nsize_in_bytes %" PRIu64 "\nwidth 64\nmem_clk_max 1600\n",
		is_gpu ? HEAP_PUBLIC_VRAM : HEAP_SYSTEM, size);
}

static bool print_link(int node, const char *name, FILE *stream)
{
	int index = 0;

	if (!is(after_number(after(name, "/io_links/"), &index), "/properties"))
		return false;
	int target = link_target(node, index);

	fprintf(stream, "type %d\nnode_from %d\nnode_to %d\nweight 20\nflags 1\n",
		gpu_of(node) < 0 && gpu_of(target) < 0 ? LINK_HYPERTRANSPORT : LINK_PCIE, node,
		target);
	return target >= 0;
}

static bool print_node_file(int node, const char *name, FILE *stream)
{
	if (is(name, "/gpu_id"))
		fprintf(stream, "%d\n", gpu_of(node) < 0 ? 0 : FIRST_GPU_ID + gpu_of(node));
	else if (is(name, "/properties"))
		print_node(node, stream);
	else if (is(name, "/mem_banks/0/properties"))
		print_bank(node, stream);
	else if (is(name, "/caches/0/properties"))
		fputs("level 1\nsize 16\ncache_line_size 64\ntype 9\n", stream);
	else
		return print_link(node, name, stream);
	return true;
}

static bool print_cpu_cache(const char *name, FILE *stream)
{
	for (size_t i = 0; i < sizeof(cpu_cache) / sizeof(cpu_cache[0]); i++)
		if (is(name, cpu_cache[i].name))
			return fprintf(stream, "%s\n", cpu_cache[i].text) > 0;
	return false;
}

static const char *in_numa_node(const char *path)
{
	int node;

	return after_number(after(path, NUMA_NODE), &node);
}

bool is_our_path(const char *path)
{
	return after(path, TOPOLOGY) || is(in_numa_node(path), "") ||
	       after(in_numa_node(path), "/cpu0/cache");
}

bool print_file(const char *path, FILE *stream)
{
	int node = 0;
	const char *name = after_number(after(path, TOPOLOGY "nodes/"), &node);

	if (name)
		return node < node_count() && print_node_file(node, name, stream);
	if (is(path, TOPOLOGY "generation_id"))
		return fputs("1\n", stream) >= 0;
	if (is(path, TOPOLOGY "system_properties"))
		return fputs("platform_oem 0\nplatform_id 0\nplatform_rev 0\n", stream) >= 0;
	return print_cpu_cache(after(in_numa_node(path), "/cpu0/cache/index0/"), stream);
}

int count_entries(const char *path, const char **prefix)
{
	int node = 0;

	*prefix = "";
	if (is(path, TOPOLOGY "nodes"))
		return node_count();
	if (is(after_number(after(path, TOPOLOGY "nodes/"), &node), "/io_links"))
		return link_count(node);
	*prefix = is(in_numa_node(path), "") ? "cpu" : "index";
	return is(in_numa_node(path), "") || is(in_numa_node(path), "/cpu0/cache") ? 1 : -1;
}
