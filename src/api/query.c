/* query.c - answer questions about an address.  None of it calls a driver. */
#include "api/charge.h"
#include "api/fail.h"
#include "api/frontend.h"
#include "heap/hold.h"
#include "heap/upkeep.h"
#include "region/foreign.h"

#include <errno.h>

#define FIRST_INFO_SIZE (offsetof(pin_info_t, refused) + PIN_MAX_PLUGINS * sizeof(const char *))

static inline const struct pin_region *region_of(uint64_t word)
{
	const struct pin_area *area = pin_packed_record(word);

	return area ? &area->region : NULL;
}

/* pin_register may do more for a pageable block, and for one of malloc's, which some drivers are
 * not given. */
PIN_INLINE bool may_be_registered(uint64_t area, pin_state_t state)
{
	return state < PIN_STATE_LOCKED || pin_packed_pool(area) == PIN_POOL_MALLOC;
}

static void raise_state(const struct pin_region *region, void *arg)
{
	pin_state_t *state = arg;

	*state = (pin_state_t)pin_max(*state, pin_load(&region->state));
}

static PIN_NOINLINE pin_state_t registered_state(const void *address, pin_state_t state)
{
	pin_foreign_visit(address, raise_state, &state);
	return state;
}

pin_state_t pin_state(const void *address)
{
	uint64_t area = pin_map_area(address);
	const struct pin_region *region = region_of(area);
	pin_state_t state = region ? pin_load(&region->state) : PIN_STATE_UNKNOWN;

	return unlikely(may_be_registered(area, state)) ? registered_state(address, state) : state;
}

static void describe_registered(const struct pin_region *region, void *arg)
{
	pin_info_t *info = arg;

	pin_region_describe(region, info);
	if (!info->block) {
		info->block = info->region;
		info->block_size = info->region_size;
	}
}

int pin_query(const void *address, pin_info_t *theirs)
{
	pin_info_t info = { .node = -1 };
	struct pin_block block;

	pin_heap_enter();
	if (pin_block_containing(address, &block) == PIN_BLOCK_LIVE) {
		const struct pin_region *region = &pin_block_area(&block)->region;

		info.block = block.base;
		info.block_size = pin_usable_bytes(&block);
		info.allocator = pin_allocator_of(block.owner);
		info.holds = (int)pin_holds_on(&block);
		if (!may_be_registered(pin_map_area(address), pin_load(&region->state)) ||
		    !pin_foreign_visit(address, describe_registered, &info))
			pin_region_describe(region, &info);
	} else if (!pin_foreign_visit(address, describe_registered, &info)) {
		return pin_reject(ENOENT, "no live block or registered range contains %p", address);
	}
	info.node = pin_sys_node_of(address);
	return pin_copy_out(theirs, &info, sizeof(info), FIRST_INFO_SIZE);
}

/* What a plugin has for an address. */
struct inquiry {
	const void *address;
	const char *plugin;
	uintptr_t answer;
	bool is_answered;
};

/* pin_register may have pinned it, also inside a block. */
PIN_INLINE int inquire(struct inquiry *inquiry, void (*ask)(const struct pin_region *, void *))
{
	const void *address = inquiry->address;
	const struct pin_region *region = region_of(pin_map_area(address));

	if (region)
		ask(region, inquiry);
	if (!inquiry->is_answered && !pin_foreign_visit(address, ask, inquiry) && !region)
		return pin_reject(ENOENT, "pinalloc does not manage the memory at %p", address);
	if (inquiry->is_answered)
		return 0;
	if (inquiry->plugin)
		return pin_reject(ENODEV,
				  "plugin %s is not in use or does not know the memory at %p",
				  inquiry->plugin, address);
	return pin_reject(ENODEV, "no plugin knows the memory at %p", address);
}

static void ask_for_pointer(const struct pin_region *region, void *arg)
{
	struct inquiry *inquiry = arg;

	inquiry->answer =
		(uintptr_t)pin_region_device_pointer(region, inquiry->address, inquiry->plugin);
	inquiry->is_answered = inquiry->answer != 0;
}

void *pin_device_pointer(const void *address, const char *plugin)
{
	struct inquiry inquiry = { .address = address, .plugin = plugin };
	int code = inquire(&inquiry, ask_for_pointer);

	if (code)
		errno = code;
	return (void *)inquiry.answer;
}

static void ask_for_handle(const struct pin_region *region, void *arg)
{
	struct inquiry *inquiry = arg;

	inquiry->is_answered = pin_region_handle(region, inquiry->plugin, &inquiry->answer);
}

int pin_get_handle(const void *address, const char *plugin, uintptr_t *handle)
{
	struct inquiry inquiry = { .address = address, .plugin = plugin };

	if (!plugin || !handle)
		return pin_reject(EINVAL, "cannot get a handle: %s is null",
				  plugin ? "handle" : "plugin");
	int code = inquire(&inquiry, ask_for_handle);

	if (code == 0)
		*handle = inquiry.answer;
	return code;
}

pin_allocator_t *pin_owner(const void *address)
{
	struct pin_block block;

	if (!pin_may_own(address))
		return NULL;
	if (pin_block_containing(address, &block) == PIN_BLOCK_LIVE)
		return pin_allocator_of(block.owner);
	return &pin_default_allocator;
}
