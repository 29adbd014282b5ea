/* region.h - ranges of memory that each device registers whole.
 *
 * Invariant: a region is listed from before any plugin sees it until after the
 * last has let go, so that attach, detach, reset and fork find them all. */
#ifndef PIN_REGION_H
#define PIN_REGION_H

#include "base/list.h"
#include "region/placement.h"
#include "target/target.h"

enum pin_share_state {
	PIN_SHARE_NONE,
	PIN_SHARE_REFUSED,
	PIN_SHARE_CLAIMED, /* a thread is about to register it */
	PIN_SHARE_REGISTERED,
	PIN_SHARE_ALLOCATED,
};

/* What one target knows of a region.  From PIN_SHARE_CLAIMED on, it is a user of the target. */
struct pin_share {
	enum pin_share_state state;
	bool is_busy;   /* a thread is calling the plugin about it; nobody else may */
	bool may_retry; /* refused only because someone else had the range pinned just then */
	bool is_stale;  /* a registration that it may have borrowed, or run into, has ended */
	bool is_void;   /* borrowed to no purpose, and the plugin has failed to end it */
	const struct pin_target *target;
	uint64_t resets; /* the target's count when the range was last known to be good */
	struct pin_range range;

	/* For readers without the lock: the target's name while the share serves, and its cookie.
	 */
	_Atomic(const char *) served;
	_Atomic uintptr_t handle;
};

enum pin_region_phase {
	PIN_REGION_BUILDING, /* its maker's alone */
	PIN_REGION_LIVE,
	PIN_REGION_DISCARDED, /* waiting for a thread that may call drivers */
	PIN_REGION_DYING      /* that thread's alone */
};

/* What is not constant is under pin_regions_lock. */
struct pin_region {
	_Atomic pin_state_t state; /* may be read without the lock */
	atomic_bool is_spoiled;    /* inherited or lost: nothing more may be handed out from it */
	char *base;
	size_t size;
	size_t lead;  /* bytes of ours before the base; see PIN_OFFER_NEEDS_LEAD */
	size_t ready; /* bytes from the base that may be used; changed only by the region's owner */

	const struct pin_placement *placement;
	enum pin_region_phase phase;
	pin_method_t method;
	bool can_advance; /* mlock is still working its way through, and no device has it */
	bool is_locked;
	bool is_mapped; /* by us, so we unmap it */
	bool is_unfaulted;
	bool is_read_only;
	bool is_lost;   /* the provider's memory, and gone or not ours to touch */
	size_t charged; /* against the budget */
	const struct pin_target *provider;        /* as a PIN_USE_PROVIDER user */
	struct pin_share shares[PIN_MAX_PLUGINS]; /* by slot */

	uint64_t stamp; /* orders its making, and later its discarding, among those of others */
	size_t record_size;
	struct pin_link link;
	struct pin_region *next_dying;
};

struct pin_region_totals {
	size_t pinned;
	size_t peak_pinned;
	size_t pageable;
	size_t count;
};

/* For the files of this folder. */
extern struct pin_lock pin_regions_lock;
extern struct pin_list pin_regions;

/* A new record of `record_size` bytes that begins with a region, listed as being built. */
struct pin_region *pin_region_new(const struct pin_placement *placement, size_t record_size,
				  struct pin_error *error);

/* With the lock held: sets `ready`, and the state that the shares and the locking now imply. */
void pin_region_update(struct pin_region *region, size_t ready);

/* With the lock held: stops mlock's advance, and unmaps what it had not reached. */
void pin_region_seal(struct pin_region *region);

static inline bool pin_share_is_held(const struct pin_share *share)
{
	return share->state >= PIN_SHARE_REGISTERED;
}

/* Only a caller's range can have a page in common with another region. */
static inline bool pin_share_may_lend(const struct pin_region *region,
				      const struct pin_share *share)
{
	return region->placement->kind == PIN_KIND_FOREIGN &&
	       !(share->range.flags & PIN_RANGE_BORROWED);
}

/* The active targets that may be given a region of this kind. */
static inline uint32_t pin_targets_for(enum pin_kind kind)
{
	return kind == PIN_KIND_MALLOC ? pin_targets_for_malloc() : pin_active_targets();
}

/* Whether the two have a page in common. */
bool pin_regions_meet(const struct pin_region *one, const struct pin_region *other);

/* Locks at least `least` and up to `most` more bytes.  Returns how many; 0 with no error code
 * means that the region has no room.  Calls no driver, and may be called under a pool's lock. */
size_t pin_region_advance(struct pin_region *region, size_t least, size_t most,
			  struct pin_error *error);

/* Unlocks what lies past `ready`, if the region is of the kind that can. */
bool pin_region_retreat(struct pin_region *region, size_t ready);

bool pin_region_can_advance(const struct pin_region *region);

/* Keeps new mappings off the addresses of a lost region, whose blocks may yet be freed. */
void pin_region_guard_addresses(struct pin_region *region);

/* Gives the region up, without calling a driver.  Returns false if one has it, in which
 * case it stays pinned until pin_regions_release_discarded(). */
bool pin_region_discard(struct pin_region *region);

/* Unmaps and forgets a dying region that no plugin has. */
void pin_region_destroy(struct pin_region *region);

bool pin_regions_have_discarded(void);

void pin_regions_get_totals(struct pin_region_totals *totals);

/* Fills in what `info` says of the region. */
void pin_region_describe(const struct pin_region *region, pin_info_t *info);

/* NULL if the plugin, or with a null name every plugin, does not know the region. */
void *pin_region_device_pointer(const struct pin_region *region, const void *address,
				const char *plugin);

/* False if the plugin does not know the region.  Takes no lock. */
bool pin_region_handle(const struct pin_region *region, const char *plugin, uintptr_t *handle);

/* In the child, every region is pageable, spoiled and known to no plugin. */
void pin_regions_fork(enum pin_fork_phase phase);

#endif
