/* query.c - answer questions about an address.  None of it calls a driver. */
#include "api/charge.h"
#include "api/fail.h"
#include "api/frontend.h"
#include "engine/fork.h"
#include "engine/hold.h"
#include "heap/block.h"
#include "region/caller-range.h"
#include "region/describe.h"

#define FIRST_INFO_SIZE (offsetof(pin_info_t, refused) + PIN_MAX_PLUGINS * sizeof(const char *))

static inline const struct pin_region *region_of(uint64_t word)
{
	const struct pin_area *area = pin_packed_record(word);

	return area ? &area->region : NULL;
}

/* pin_register may do more for a block that is pageable, or that some target lacks. */
PIN_INLINE bool may_be_registered(const struct pin_region *region)
{
	return !region || pin_load(&region->has_inner_ranges);
}

/* The program may have locked a page itself, or have mapped another in its place. */
static pin_state_t state_of_page(const void *address, pin_state_t regions)
{
	uint64_t marks = pin_map_area(address);
	pin_state_t state = marks & PIN_PAGE_REPLACED ? PIN_STATE_PAGEABLE : regions;

	return marks & PIN_PAGE_LOCKED && pin_read_mark() == PIN_MARK_OWN
		       ? (pin_state_t)pin_max(state, PIN_STATE_LOCKED)
		       : state;
}

static PIN_NOINLINE pin_state_t registered_state(const void *address, pin_state_t state)
{
	state = state_of_page(address, state);
	if (!pin_caller_ranges_exist())
		return state;
	PIN_GUARD(&pin_regions_lock);
	const struct pin_region *region = pin_caller_range_at(address);

	if (region)
		return (pin_state_t)pin_max(state, pin_load(&region->state));
	return pin_outline_at(address) ? PIN_STATE_PAGEABLE : state;
}

pin_state_t pin_state(const void *address)
{
	static _Atomic uint64_t no_area;
	struct pin_map_leaf *leaf = pin_map_leaf(address);
	_Atomic uint64_t *word = likely(leaf) ? &leaf->areas[pin_map_index(address)] : &no_area;
	uint64_t area = atomic_load(word);
	const struct pin_region *region = region_of(area);
	pin_state_t state = region ? atomic_load(&region->state) : PIN_STATE_UNKNOWN;

	/* The region has been released meanwhile, and its record may be another's. */
	if (unlikely((atomic_load(word) ^ area) & ~PIN_AREA_MARKS))
		return PIN_STATE_UNKNOWN;
	if (unlikely(may_be_registered(region) || area & (PIN_PAGE_LOCKED | PIN_PAGE_REPLACED)))
		state = registered_state(address, state);
	/* No child inherits a lock or a registration. */
	return likely(pin_read_mark() != PIN_MARK_WIPED)
		       ? state
		       : (pin_state_t)pin_min(state, PIN_STATE_PAGEABLE);
}

int pin_query(const void *address, pin_info_t *theirs)
{
	pin_info_t info = { .node = -1, .state = PIN_STATE_PAGEABLE };
	const struct pin_region *region = NULL;
	struct pin_block block;

	pin_enter();
	if (pin_block_containing(address, &block) == PIN_BLOCK_LIVE) {
		region = &pin_block_area(&block)->region;
		info.block = block.base;
		info.block_size = pin_usable_bytes(&block);
		info.allocator = pin_allocator_of(block.owner);
		info.holds = (int)pin_holds_on(&block);
	}
	pin_lock(&pin_regions_lock);
	if (may_be_registered(region))
		region = pin_caller_range_at(address) ?: region;
	if (region)
		pin_region_describe(region, &info);
	const struct pin_span *outline = info.block ? NULL : pin_outline_at(address);
	struct pin_span range =
		outline ? *outline
			: (struct pin_span){ .start = (uintptr_t)info.region,
					     .end = (uintptr_t)info.region + info.region_size };

	pin_unlock(&pin_regions_lock);
	if (!region && !outline)
		return pin_reject(ENOENT, "no live block or registered range contains %p", address);
	if (state_of_page(address, info.state) != info.state) {
		info.state = state_of_page(address, info.state);
		info.method = info.state == PIN_STATE_LOCKED ? PIN_METHOD_MLOCK : PIN_METHOD_NONE;
	}
	if (!info.block) {
		info.block = (void *)range.start;
		info.block_size = range.end - range.start;
		info.holds = (int)pin_holds_in(info.block, info.block_size);
	}
	info.node = pin_sys_node_of(address);
	return pin_copy_out(theirs, &info, sizeof(info), FIRST_INFO_SIZE);
}

/* pin_register may have pinned it, also inside a block. */
static int find_view_under_lock(const void *address, const char *plugin, struct pin_view *view)
{
	pin_lock(&pin_regions_lock);
	const struct pin_region *region = region_of(pin_map_area(address));
	const struct pin_region *registered = pin_caller_range_at(address);
	const struct pin_range *range =
		pin_region_range(region, plugin) ?: pin_region_range(registered, plugin);
	bool is_managed = region || registered || pin_outline_at(address);

	*view = range ? pin_view_of(range) : (struct pin_view){ 0 };
	pin_unlock(&pin_regions_lock);
	if (!is_managed)
		return pin_reject(ENOENT, "pinalloc does not manage the memory at %p", address);
	if (!range && plugin)
		return pin_reject(ENODEV,
				  "plugin %s is not in use or does not know the memory at %p",
				  plugin, address);
	return range ? 0 : pin_reject(ENODEV, "no plugin knows the memory at %p", address);
}

/* A block that the plugin knows needs no lock. */
static int find_view(const void *address, const char *plugin, struct pin_view *view)
{
	pin_enter();
	const struct pin_region *region = region_of(pin_map_area(address));

	return region && pin_region_view(region, plugin, view)
		       ? 0
		       : find_view_under_lock(address, plugin, view);
}

void *pin_device_pointer(const void *address, const char *plugin)
{
	struct pin_view view;
	int code = find_view(address, plugin, &view);

	if (code == 0)
		return (void *)((uintptr_t)address + view.device_offset);
	errno = code;
	return NULL;
}

int pin_get_handle(const void *address, const char *plugin, uintptr_t *handle)
{
	struct pin_view view;

	if (!plugin || !handle)
		return pin_reject(EINVAL, "cannot get a handle: %s is null",
				  plugin ? "handle" : "plugin");
	int code = find_view(address, plugin, &view);

	if (code == 0)
		*handle = view.handle;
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
