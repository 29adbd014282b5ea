/* operands.c - read the roles of table.h. */
#include "on-use/operands.h"

enum { BATCH_POINTER = 1 };

struct walk {
	void (*visit)(const struct operand *, void *);
	void *arg;
	size_t count;
};

/* Adds count * stride, or saturates. */
static size_t plus(size_t sum, size_t count, size_t stride)
{
	size_t product;

	return __builtin_mul_overflow(count, stride, &product) ||
			       __builtin_add_overflow(sum, product, &sum)
		       ? SIZE_MAX
		       : sum;
}

static bool is_sound(const struct operand *operand, size_t offset)
{
	const struct pin_region *region = operand->region;
	size_t room = (size_t)(region->base + region->ready - operand->start);

	return (operand->height * operand->depth <= 1 || operand->pitch >= operand->width) &&
	       (operand->depth <= 1 ||
		operand->layer >= plus(0, operand->height, operand->pitch)) &&
	       plus(offset, 1, operand->span) <= room;
}

/* The operand begins `offset` bytes after the address that the program has given. */
static PIN_NOINLINE void report(struct walk *walk, struct operand operand, size_t offset)
{
	bool is_empty = !operand.width || !operand.height || !operand.depth;

	/* It may lie just past its block, in a region that another thread is freeing. */
	if (is_empty && operand.access != NAMES)
		return;
	walk->count++;
	if (!walk->visit)
		return;
	if (!is_empty)
		operand.span = plus(plus(operand.width, operand.height - 1, operand.pitch),
				    operand.depth - 1, operand.layer);
	if (is_sound(&operand, offset))
		operand.start += offset;
	else
		operand.access = NAMES;
	walk->visit(&operand, walk->arg);
}

static inline void row(struct walk *walk, enum access access, uintptr_t address, size_t size,
		       uintptr_t *place_if_read_at_once)
{
	struct pin_region *region = pin_mallocs_region((void *)address);

	if (unlikely(region))
		report(walk,
		       (struct operand){ region, access, (char *)address, size, 1, 1,
					 .place_if_read_at_once = place_if_read_at_once },
		       0);
}

static inline void linear(struct walk *walk, enum access access, uintptr_t address, size_t size)
{
	row(walk, access, address, size, NULL);
}

/* The attributes of a batch's copy number `index` are the last that begin at or before it. */
static bool is_read_at_once(struct call *call, size_t index)
{
	const uintptr_t *one = word_for(call, 't');
	const uintptr_t *list = one ?: word_for(call, 'T');
	size_t chosen = 0;

	if (!list || !list[0] || (!one && (!list[1] || !list[2])))
		return false;
	while (!one && chosen + 1 < list[2] && ((const size_t *)list[1])[chosen + 1] <= index)
		chosen++;
	return ((const struct cuda_copy_attributes *)list[0])[chosen].access_order ==
	       CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
}

static void end_3d(struct walk *walk, enum access access, const struct cuda_end_3d *end,
		   const struct cuda_copy_3d *copy)
{
	char *address =
		end->type == CU_MEMORYTYPE_HOST ? end->host : (char *)(uintptr_t)end->device;
	size_t layer = plus(0, end->pitch, end->height);
	size_t offset = plus(plus(end->x, end->y, end->pitch), end->z, layer);

	if (end->type == CU_MEMORYTYPE_ARRAY)
		return;
	struct pin_region *region = pin_mallocs_region(address);
	uintptr_t first = (uintptr_t)address + offset;

	/* The address itself may lie before the block. */
	if (offset && copy->width && copy->height && copy->depth &&
	    pin_mallocs_region((void *)first) != region)
		linear(walk, NAMES, first, 0);
	if (!region)
		return;
	/* A pitch of 0 stands for the width where there is one row. */
	if ((end->type != CU_MEMORYTYPE_HOST && end->type != CU_MEMORYTYPE_UNIFIED) || end->level ||
	    (end->pitch ? plus(end->x, 1, copy->width) > end->pitch : end->y > 0) ||
	    (end->height ? plus(end->y, 1, copy->height) > end->height : end->z > 0))
		access = NAMES;
	report(walk,
	       (struct operand){ region, access, address, copy->width, copy->height, copy->depth,
				 end->pitch, .layer = layer },
	       offset);
}

static void copy_3d(struct walk *walk, const struct cuda_copy_3d *copy)
{
	end_3d(walk, READS, &copy->source, copy);
	end_3d(walk, WRITES, &copy->destination, copy);
}

static struct cuda_end_3d deepened(const struct cuda_end_2d *end)
{
	return (struct cuda_end_3d){ .x = end->x,
				     .y = end->y,
				     .type = end->type,
				     .host = end->host,
				     .device = end->device,
				     .pitch = end->pitch };
}

static void copy_2d(struct walk *walk, const struct cuda_copy_2d *copy)
{
	copy_3d(walk, &(struct cuda_copy_3d){ deepened(&copy->source), deepened(&copy->destination),
					      copy->width, copy->height, 1 });
}

/* Beside an array the sizes are in its elements, so they are too small here, which only makes the
 * block seem less used. */
static void batch_end(struct walk *walk, enum access access, const struct cuda_batch_end *end,
		      const struct cuda_batch_3d *copy)
{
	char *address = (char *)(uintptr_t)end->pointer;
	struct pin_region *region = end->type == BATCH_POINTER ? pin_mallocs_region(address) : NULL;
	size_t pitch = end->row_length ?: copy->width;
	struct operand operand = { region,
				   access,
				   address,
				   copy->width,
				   copy->height,
				   copy->depth,
				   pitch,
				   .layer = plus(0, pitch, end->layer_height ?: copy->height),
				   .is_in_elements = copy->destination.type != BATCH_POINTER };

	if (access == READS && copy->access_order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL)
		operand.place_if_read_at_once = (uintptr_t *)&end->pointer;
	if (region)
		report(walk, operand, 0);
}

static void batch_3d(struct walk *walk, const struct cuda_batch_3d *copies, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		batch_end(walk, READS, &copies[i].source, &copies[i]);
		batch_end(walk, WRITES, &copies[i].destination, &copies[i]);
	}
}

static void array(struct walk *walk, struct call *call, enum access access,
		  const CUdeviceptr *addresses)
{
	const uintptr_t *word = word_for(call, 'N');
	const size_t *sizes = word ? (const size_t *)*word : NULL;

	for (size_t i = 0; i < *word_for(call, 'c'); i++)
		row(walk, access, addresses[i], sizes ? sizes[i] : 0,
		    access == READS && is_read_at_once(call, i) ? (uintptr_t *)&addresses[i]
								: NULL);
}

static void node(struct walk *walk, const struct cuda_node *parameters)
{
	if (parameters->type == CU_GRAPH_NODE_TYPE_MEMCPY)
		copy_3d(walk, &parameters->copy.parameters);
	else if (parameters->type == CU_GRAPH_NODE_TYPE_MEMSET)
		linear(walk, NAMES, parameters->fill.destination, 0);
}

static void read_role(struct walk *walk, struct call *call, char role, const void *pointer)
{
	switch (role) {
	case 'r':
		row(walk, READS, (uintptr_t)pointer, *word_for(call, 'n'),
		    is_read_at_once(call, 0) ? word_for(call, 'r') : NULL);
		break;
	case 'w':
		linear(walk, WRITES, (uintptr_t)pointer, *word_for(call, 'n'));
		break;
	case 'a':
		linear(walk, NAMES, (uintptr_t)pointer, 0);
		break;
	case 'R':
	case 'W':
	case 'A':
		array(walk, call, role == 'R' ? READS : role == 'W' ? WRITES : NAMES, pointer);
		break;
	case '2':
		copy_2d(walk, pointer);
		break;
	case '3':
		copy_3d(walk, pointer);
		break;
	case 'o':
	case 'O':
		batch_3d(walk, pointer, role == 'o' ? 1 : *word_for(call, 'c'));
		break;
	case 'F':
		linear(walk, NAMES, ((const struct cuda_fill *)pointer)->destination, 0);
		break;
	case 'G':
		node(walk, pointer);
		break;
	default:
		break;
	}
}

size_t for_each_operand(struct call *call, void (*visit)(const struct operand *, void *), void *arg)
{
	struct walk walk = { visit, arg, 0 };

	for (int i = 0; call->entry->roles[i]; i++)
		if (call->words[i])
			read_role(&walk, call, call->entry->roles[i], (const void *)call->words[i]);
	return walk.count;
}

bool names_our_memory(struct call *call)
{
	for (int i = 0; call->entry->roles[i]; i++) {
		char role = call->entry->roles[i];

		if (role == 'a' || role == 'r' || role == 'w') {
			if (pin_mallocs_region((void *)call->words[i]))
				return true;
		} else if (role != 'n' && role != 's' && role != '-') {
			return for_each_operand(call, NULL, NULL) > 0;
		}
	}
	return false;
}

uintptr_t destination_of(struct call *call)
{
	const uintptr_t *flat = word_for(call, '2');
	const uintptr_t *deep = word_for(call, '3');

	if (!flat && !deep)
		return *(word_for(call, 'w') ?: word_for(call, 'a') ?: &(uintptr_t){ 0 });
	struct cuda_end_3d end = flat ? deepened(&((const struct cuda_copy_2d *)*flat)->destination)
				      : ((const struct cuda_copy_3d *)*deep)->destination;

	return end.type == CU_MEMORYTYPE_ARRAY  ? 0
	       : end.type == CU_MEMORYTYPE_HOST ? (uintptr_t)end.host
						: end.device;
}
