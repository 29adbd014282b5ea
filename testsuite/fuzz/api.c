/* api.c - fuzz sequences of calls.  Each input ends with nothing left pinned. */
#include "fuzz.h"

#include "../support/toy-plugin.h"

#include <errno.h>
#include <pinalloc.h>
#include <string.h>

enum { SLOTS = 16, ALLOCATORS = 4, HOLDS = 4, RANGES = 4, MOST_TRAITS = 4, ARENA_SIZE = 1 << 16 };

struct span {
	char *start; /* NULL while unused */
	size_t size;
};

static struct span blocks[SLOTS]; /* the first and last bytes of each hold its index */
static struct span held[HOLDS];
static bool is_hold_pending[HOLDS];
static struct span ranges[RANGES];
static pin_allocator_t *allocators[ALLOCATORS]; /* the first stays NULL */
static char arena[ARENA_SIZE];
static struct toy counter;
static bool is_attached;

static size_t take_index(struct input *input, size_t count)
{
	return take_number(input, 1) % count;
}

/* Up to 2 MiB, or more than any machine has: what lies between could really be mapped. */
static size_t take_size(struct input *input)
{
	unsigned int scale = (unsigned int)take_number(input, 1);
	size_t digits = take_number(input, 1);

	if (scale >= 248)
		return (SIZE_MAX >> (255 - scale)) - digits + (scale < 255);
	return (digits << scale % 14) + scale / 14 % 3;
}

static pin_allocator_t *take_allocator(struct input *input)
{
	return allocators[take_index(input, ALLOCATORS)];
}

static pin_info_t describe(const void *address)
{
	pin_info_t info = { .struct_size = sizeof(info) };

	expect(pin_query(address, &info) == 0);
	return info;
}

static bool overlaps_any(struct span span, const struct span *others, size_t count)
{
	for (const struct span *other = others; other < others + count; other++)
		if (other->start && span.start < other->start + other->size &&
		    other->start < span.start + span.size)
			return true;
	return false;
}

static void check_marks(size_t index)
{
	const struct span *block = &blocks[index];

	expect(!block->start ||
	       (block->start[0] == (char)index && block->start[block->size - 1] == (char)index));
}

static void admit(size_t index, char *start, size_t size)
{
	struct span block = { start, pin_usable_size(start) };
	pin_info_t info = describe(start + size - 1);

	expect(block.size >= size && info.block == start && info.block_size == block.size);
	expect(start + block.size <= (char *)info.region + info.region_size);
	expect(!overlaps_any(block, blocks, SLOTS) && !overlaps_any(block, held, HOLDS));
	start[0] = start[block.size - 1] = (char)index;
	blocks[index] = block;
}

static void free_slot(size_t index)
{
	check_marks(index);
	pin_free(blocks[index].start);
	blocks[index].start = NULL;
}

static void release(struct input *input)
{
	free_slot(take_index(input, SLOTS));
}

static void allocate(struct input *input)
{
	size_t index = take_index(input, SLOTS);
	size_t size = take_size(input);
	size_t kind = take_index(input, 4);
	size_t alignment = kind < 2 ? 1 : take_size(input);
	pin_allocator_t *allocator = take_allocator(input);
	char *block;

	free_slot(index);
	errno = 0;
	if (kind % 2)
		block = pin_aligned_calloc(alignment, 1, size, allocator);
	else
		block = kind ? pin_aligned_alloc(alignment, size, allocator)
			     : pin_alloc(size, allocator);
	if (!block) {
		expect(size == 0 ||
		       errno == (__builtin_popcountl(alignment) == 1 ? ENOMEM : EINVAL));
		return;
	}
	expect((uintptr_t)block % alignment == 0 && (uintptr_t)block % 16 == 0);
	expect(kind % 2 == 0 || (block[0] == 0 && block[size - 1] == 0));
	admit(index, block, size);
}

static void resize(struct input *input)
{
	size_t index = take_index(input, SLOTS);
	size_t size = take_size(input);
	struct span old = blocks[index];

	check_marks(index);
	char *block = pin_realloc(old.start, size, take_allocator(input));

	if (block || size == 0)
		blocks[index].start = NULL;
	if (!block)
		return;
	expect(!old.start || (block[0] == (char)index &&
			      (size < old.size || block[old.size - 1] == (char)index)));
	admit(index, block, size);
}

static void destroy_allocator(size_t which)
{
	for (size_t index = 0; index < SLOTS; index++)
		if (blocks[index].start &&
		    describe(blocks[index].start).allocator == allocators[which])
			blocks[index].start = NULL;
	pin_destroy_allocator(allocators[which]);
	allocators[which] = NULL;
}

static pin_trait_t take_trait(struct input *input)
{
	size_t number = take_index(input, 18);
	pin_trait_key_t key = number < 15 ? number : PIN_ATK_NUMA_NODE + number - 15;
	uintptr_t value =
		key == PIN_ATK_FB_DATA ? (uintptr_t)take_allocator(input) : take_size(input);

	if (key == PIN_ATK_FALLBACK && value == PIN_ATV_ABORT_FB)
		value = PIN_ATV_NULL_FB;
	return (pin_trait_t){ key, value };
}

static void replace_allocator(struct input *input)
{
	size_t which = 1 + take_index(input, ALLOCATORS - 1);
	int count = (int)take_index(input, MOST_TRAITS + 1);
	pin_trait_t traits[MOST_TRAITS];

	destroy_allocator(which);
	for (int i = 0; i < count; i++)
		traits[i] = take_trait(input);
	allocators[which] = pin_init_allocator(count, traits);
	expect(allocators[which] || *pin_last_error());
}

static int hold_is_done(void *arg)
{
	size_t which = (size_t)((struct span *)arg - held);

	expect(is_hold_pending[which]);
	is_hold_pending[which] = held[which].start != NULL;
	return !is_hold_pending[which];
}

static void turn_hold(struct input *input)
{
	size_t which = take_index(input, HOLDS);
	size_t index = take_index(input, SLOTS);

	held[which].start = NULL;
	if (is_hold_pending[which] || !blocks[index].start)
		return;
	held[which] = blocks[index];
	is_hold_pending[which] = true;
	expect(pin_hold(blocks[index].start, hold_is_done, &held[which]) == 0);
	free_slot(index);
}

static void unregister_range(struct span *range)
{
	if (!range->start)
		return;
	expect(pin_state(range->start) >= PIN_STATE_LOCKED);
	expect(pin_state(range->start + range->size - 1) >= PIN_STATE_LOCKED);
	expect(pin_unregister(range->start, range->size) == 0);
	range->start = NULL;
}

static void replace_range(struct input *input)
{
	struct span *range = &ranges[take_index(input, RANGES)];
	size_t offset = take_size(input) % ARENA_SIZE;
	size_t size = take_size(input) % (ARENA_SIZE - offset);

	unregister_range(range);
	if (pin_register(arena + offset, size) == 0)
		*range = (struct span){ arena + offset, size };
}

static void look_around(struct input *input)
{
	uintptr_t address = (uintptr_t)blocks[take_index(input, SLOTS)].start + take_size(input);
	pin_info_t info = { .struct_size = sizeof(info) };

	if (pin_query((void *)address, &info) == 0) {
		expect(address - (uintptr_t)info.block < info.block_size);
		expect(info.state == pin_state((void *)address));
	}
	expect(!pin_device_pointer((void *)address, NULL) ||
	       pin_state((void *)address) == PIN_STATE_DEVICE);
}

static void reserve_or_trim(struct input *input)
{
	size_t size = take_size(input);
	int error = size ? pin_reserve(size, take_allocator(input)) : 0;

	expect(error == 0 || error == ENOMEM);
	if (size == 0)
		pin_trim();
}

static void toggle_plugin(struct input *unused)
{
	(void)unused;
	expect((is_attached
			? pin_detach_plugin("counter")
			: toy_attach(&counter, "counter", TOY_REGISTERS | TOY_ONLY_COUNTS)) == 0);
	is_attached = !is_attached;
	expect(is_attached || counter.bytes == 0);
}

static void end_everything(void)
{
	pin_stats_t stats = { .struct_size = sizeof(stats) };

	memset(held, 0, sizeof(held));
	expect(pin_wait_holds() == 0);
	for (size_t which = 1; which < ALLOCATORS; which++)
		destroy_allocator(which);
	for (size_t index = 0; index < SLOTS; index++)
		free_slot(index);
	for (size_t which = 0; which < RANGES; which++)
		unregister_range(&ranges[which]);
	pin_trim();
	expect(pin_get_stats(&stats) == 0 && stats.peak_pinned_bytes <= stats.budget_bytes);
	expect(stats.live_bytes == 0 && stats.held_bytes == 0 && stats.regions == 0);
	expect(stats.pinned_bytes == 0 && stats.pageable_bytes == 0 && counter.bytes == 0);
	if (is_attached)
		toggle_plugin(NULL);
}

void fuzz_api(struct input input)
{
	static void (*const calls[])(struct input *) = {
		allocate,  allocate,      release,     resize,          replace_allocator,
		turn_hold, replace_range, look_around, reserve_or_trim, toggle_plugin,
	};

	expect(pin_init() == 0);
	while (input.size > 0)
		calls[take_index(&input, sizeof(calls) / sizeof(calls[0]))](&input);
	end_everything();
}
