/* stages.c - copy a call's sources and parameters, and point the parameters at the copies. */
#include "on-use/stages.h"

#include "preload/glibc.h"

#include <string.h>

enum { LARGEST_ELEMENT = 16 }; /* of an array */

static void pack_rows(char *stage, const struct operand *source)
{
	for (size_t z = 0; z < source->depth; z++)
		for (size_t y = 0; y < source->height; y++)
			stage = mempcpy(stage,
					source->start + z * source->layer + y * source->pitch,
					source->width);
}

static CUresult send_packed(struct call call, const struct operand *source, char *stage)
{
	uintptr_t *flat = word_for(&call, '2');
	uintptr_t *deep = word_for(&call, '3');
	struct cuda_copy_2d flat_copy;
	struct cuda_copy_3d deep_copy;

	if (flat) {
		flat_copy = *(const struct cuda_copy_2d *)*flat;
		flat_copy.source = (struct cuda_end_2d){ .type = CU_MEMORYTYPE_HOST,
							 .host = stage,
							 .pitch = source->width };
		*flat = (uintptr_t)&flat_copy;
	} else if (deep) {
		deep_copy = *(const struct cuda_copy_3d *)*deep;
		deep_copy.source = (struct cuda_end_3d){ .type = CU_MEMORYTYPE_HOST,
							 .host = stage,
							 .peer = deep_copy.source.peer,
							 .pitch = source->width,
							 .height = source->height };
		*deep = (uintptr_t)&deep_copy;
	} else {
		*word_for(&call, 'r') = (uintptr_t)stage;
	}
	return forward(&call);
}

bool send_from_stage(const struct call *call, const struct operand *source, CUresult *result)
{
	char *stage = __libc_malloc(bytes_of(source));

	if (!stage)
		return false;
	pack_rows(stage, source);
	*result = send_packed(*call, source, stage);
	__libc_free(stage);
	return true;
}

struct copies {
	struct copy {
		struct copy *next;
		max_align_t bytes[];
	} * first;
	bool lacks_memory;
};

/* Points `address` at a copy of what it points to. */
static void redirect(struct copies *copies, uintptr_t *address, size_t size)
{
	struct copy *copy = __libc_malloc(sizeof(*copy) + size);

	copies->lacks_memory |= !copy;
	if (!copy)
		return;
	copy->next = copies->first;
	copies->first = copy;
	*address = (uintptr_t)memcpy(copy->bytes, (const void *)*address, size);
}

static void stage_source(const struct operand *source, void *copies)
{
	size_t room = (size_t)(source->region->base + source->region->ready - source->start);

	if (source->access == READS && source->place_if_read_at_once)
		redirect(copies, source->place_if_read_at_once,
			 source->is_in_elements ? pin_min(room, LARGEST_ELEMENT * source->span)
						: source->span);
}

bool send_batch_from_stages(const struct call *call, CUresult *result)
{
	struct call staged = *call;
	struct copies copies = { 0 };
	size_t count = *(word_for(&staged, 'c') ?: &(uintptr_t){ 1 });
	uintptr_t *sources = word_for(&staged, 'R');
	uintptr_t *operations = word_for(&staged, 'O') ?: word_for(&staged, 'o');

	if (sources)
		redirect(&copies, sources, count * sizeof(CUdeviceptr));
	if (operations)
		redirect(&copies, operations, count * sizeof(struct cuda_batch_3d));
	if (!copies.lacks_memory)
		for_each_operand(&staged, stage_source, &copies);
	if (!copies.lacks_memory)
		*result = forward(&staged);
	for (struct copy *copy; (copy = copies.first); __libc_free(copy))
		copies.first = copy->next;
	return !copies.lacks_memory;
}
