/* region.h - ranges of memory that each device registers whole, and their index by address.
 *
 * Invariant: a region is in the index from before any plugin sees it until its pages are gone, so
 * that attach, detach, reset and fork find them all. */
#ifndef PIN_REGION_H
#define PIN_REGION_H

#include "base/ranges.h"
#include "region/placement.h"
#include "target/target.h"

/* From PIN_OWN on, the plugin has a record that it must be asked to end. */
enum pin_registration_state {
	PIN_ABSENT,
	PIN_REFUSED,
	PIN_OWN,       /* the plugin has registered or allocated it */
	PIN_BORROWED,  /* it rests on someone else's registration */
	PIN_INTRUDING, /* it rests on one that is left over from other pages at these addresses */
	PIN_VOID,      /* it serves nothing, and the plugin has failed to end it */
	PIN_LOST,      /* a device's reset has ended it */
	PIN_REGISTRATION_STATES
};

/* What one target has of one region.  Only registration.c changes it. */
struct pin_registration {
	enum pin_registration_state state;
	uint64_t resets; /* of the target, when the range was last known to be good */
	struct pin_range range;

	/* For readers without the lock: the target's name while it serves, and its cookie. */
	_Atomic(const char *) served;
	_Atomic uintptr_t handle;
};

enum pin_region_phase { PIN_BUILDING, PIN_LIVE, PIN_DISCARDED };

/* While it is being built it is its maker's.  After that, what is not constant is under
 * pin_regions_lock.  A record is only ever reused for another region, so a stale pointer to one
 * finds a valid `state`. */
struct pin_region {
	_Atomic pin_state_t state; /* may be read without the lock */
	atomic_bool is_spoiled;    /* likewise: nothing more may be handed out from it */
	char *base;
	size_t size;  /* above `ready` while mlock can advance through it */
	size_t ready; /* bytes from the base that may be used; changed only by the region's owner */
	size_t lead;  /* bytes of ours before the base; see PIN_OFFER_NEEDS_LEAD */

	const struct pin_placement *placement;
	enum pin_region_phase phase;
	pin_method_t method;
	bool is_locked;
	bool is_mapped; /* by us, so we unmap it */
	bool is_unfaulted;
	bool may_be_unlocked; /* by a munlockall while it was being built */
	bool is_disowned;     /* by a fork, or past a limit: neither pinned nor charged any more */
	bool is_lost;         /* the provider's memory, and gone or not ours to touch */
	size_t locked_share;  /* of totals.locked_by_malloc */
	size_t charged;       /* against the budget */
	bool is_orphaned;     /* its provider has been detached */
	const struct pin_target *provider; /* as a PIN_USE_CALL user, while it is being built */

	struct pin_span span; /* its whole pages */
	uint64_t stamp;       /* orders its making, and later its discarding, among others' */

	struct pin_queue *queue; /* see backlog.c */
	struct pin_link link;
	uint64_t ticket;

	struct pin_region_use {
		uintptr_t key; /* not 0 while it is to be registered */
		size_t users;
		size_t moved; /* bytes, between the offsets `low` and `high` */
		size_t low;
		size_t high;
		bool is_left_alone;
	} use; /* see use.h */

	/* A bit for each slot. */
	uint32_t held;   /* its plugin has a record */
	uint32_t stale;  /* what it may have borrowed, or run into, has ended */
	uint32_t parked; /* its last step failed, and waits for a retry */
	struct pin_registration registrations[PIN_MAX_PLUGINS];
};

struct pin_region_totals {
	size_t pinned;
	size_t peak_pinned;
	size_t pageable;
	size_t locked_by_malloc;
	size_t count;
};

extern struct pin_lock pin_regions_lock;

/* Whether the program has asked for malloc's heap to be registered. */
extern atomic_bool pin_is_heap_requested;

/* The slots of the active targets that are to know regions of this kind. */
uint32_t pin_targets_for(enum pin_kind kind);

/* A zeroed record that begins with a region.  Those of the heap all have one size. */
struct pin_region *pin_region_new(const struct pin_placement *placement, size_t record_size,
				  struct pin_error *error);

/* Locks at least `least` and up to `most` more bytes.  Returns how many; 0 with no error code
 * means that the region has no room.  Calls no driver, and may be called under a pool's lock. */
size_t pin_region_advance(struct pin_region *region, size_t least, size_t most,
			  struct pin_error *error);

/* Unlocks what lies past `ready`, if only mlock has the region. */
bool pin_region_retreat(struct pin_region *region, size_t ready);

void pin_regions_get_totals(struct pin_region_totals *totals);

/* Discards whole pages with that advice, unless anything of ours pins one.  Gives 0, the kernel's
 * error, or EBUSY.  May be called under a pool's lock. */
int pin_discard_unless_pinned(char *start, size_t size, int advice);

/* For a target that has let go of every region, and is about to be removed. */
void pin_regions_forget_provider(const struct pin_target *target);

/* Counts up whenever a region is spoiled. */
uint64_t pin_regions_spoiled(void);

/* The rest needs the lock. */

/* The regions that share a page with a range, and all. */
extern struct pin_ranges pin_regions;
#define pin_for_each_region_in(region, start, size) \
	pin_for_each_overlap(struct pin_region, region, &pin_regions, start, size)
#define pin_for_each_region(region) pin_for_each_region_in(region, NULL, SIZE_MAX)

/* Whether any page of a range is locked or registered by us, or is just being. */
bool pin_is_any_pinned(const char *start, size_t size);

/* Whether malloc may lock so many more bytes, and still leave the program room for its own. */
bool pin_malloc_may_lock(size_t bytes, struct pin_error *error);

/* Files the region under its base and size, with `ready` bytes to use. */
void pin_region_set_bounds(struct pin_region *region, size_t ready);
void pin_region_set_discarded(struct pin_region *region);

/* Sets the state that the registrations and the locking now imply. */
void pin_region_update(struct pin_region *region);

/* The slots of the targets that are to know it now. */
uint32_t pin_region_takers(const struct pin_region *region);

/* Whether the region is of no use without that target. */
bool pin_region_needs(const struct pin_region *region, int slot);

/* Stops mlock's advance, and unmaps what it had not reached. */
void pin_region_seal(struct pin_region *region);

/* After a munlockall. */
void pin_region_lock_again(struct pin_region *region);

/* The provider's allocation has gone from under it. */
void pin_region_lose(struct pin_region *region);

/* A forked child has the pages at most.  Its registrations must have been cleared. */
void pin_region_inherit(struct pin_region *region);

/* Unmaps a region that no plugin has, which drops the lock for a while; then it can be freed. */
void pin_region_unmap(struct pin_region *region);
void pin_region_free(struct pin_region *region);

#endif
