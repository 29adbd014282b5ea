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

	/* For readers without the lock: the target's name while it serves, its cookie, and what to
	 * add to a host address for its devices. */
	_Atomic(const char *) served;
	_Atomic uintptr_t handle;
	_Atomic uintptr_t device_offset;
};

/* What a program may ask about a registration. */
struct pin_view {
	uintptr_t handle;
	uintptr_t device_offset;
};

static inline struct pin_view pin_view_of(const struct pin_range *range)
{
	return (struct pin_view){ range->cookie[0], (uintptr_t)(range->device_base ?: range->base) -
							    (uintptr_t)range->base };
}

enum pin_region_phase { PIN_BUILDING, PIN_LIVE, PIN_DISCARDED };

/* While it is being built, its maker needs no lock: see pin_region_vouch_as_maker().  A record is
 * only ever reused for another region, so a stale pointer to one finds a valid `state`. */
struct pin_region {
	_Atomic pin_state_t state;     /* may be read without the lock */
	atomic_bool is_spoiled;        /* likewise: nothing more may be handed out from it */
	atomic_bool has_inner_ranges;  /* likewise: pin_register has pinned a part of it further */
	_Atomic uint8_t first_serving; /* likewise: its slot, in the order of the targets */

	/* Constant once it is built. */
	char *base;
	size_t lead; /* bytes of ours before the base; see PIN_OFFER_NEEDS_LEAD */
	const struct pin_placement *placement;
	pin_method_t method;

	/* The bytes from the base that the heap has, and how many of those lie in holes, which are
	 * neither locked nor in memory.  They change under the lock, but only at the request of the
	 * region's pool, which so can read them without. */
	size_t ready;
	size_t hole_bytes;

	size_t size PIN_UNDER_REGIONS; /* above `ready` while mlock can advance through it */
	enum pin_region_phase phase PIN_UNDER_REGIONS;
	bool is_locked PIN_UNDER_REGIONS;
	bool is_mapped PIN_UNDER_REGIONS;       /* by us, so we unmap it */
	bool is_withheld PIN_UNDER_REGIONS;     /* from forked children; see withhold.h */
	bool may_be_unlocked PIN_UNDER_REGIONS; /* by a munlockall while it was being built */

	/* Pageable for good, and not charged: in a forked child, or after a client has given up its
	 * room. */
	bool is_demoted PIN_UNDER_REGIONS;

	/* Its pages are gone, by a device's reset or a fork, or are shared with the parent process.
	 */
	bool is_lost PIN_UNDER_REGIONS;
	size_t counted PIN_UNDER_REGIONS;           /* in the totals */
	size_t counted_as_locked PIN_UNDER_REGIONS; /* by its kind */
	size_t charged PIN_UNDER_REGIONS;           /* against the budget */

	/* Its provider has been detached, or the program has mapped other pages over some. */
	bool is_unfit PIN_UNDER_REGIONS;

	/* As a PIN_USE_CALL user, while it is being built. */
	const struct pin_target *provider PIN_UNDER_REGIONS;

	struct pin_span span PIN_UNDER_REGIONS; /* its whole pages */

	/* A number from a rising count, taken when it is made and again when it is discarded. */
	uint64_t stamp PIN_UNDER_REGIONS;

	struct pin_queue *queue PIN_UNDER_REGIONS; /* see backlog.c */
	struct pin_link link PIN_UNDER_REGIONS;
	uint64_t ticket PIN_UNDER_REGIONS;
	bool is_in_call PIN_UNDER_REGIONS; /* a plugin is being called about it */

	/* A bit for each slot. */
	uint32_t recorded_by PIN_UNDER_REGIONS; /* its plugin has a record */

	/* That target has ended the registration of another region, which shares a page with this
	 * one. This one's may have rested on it, or been refused because of it, and so must be made
	 * anew. */
	uint32_t stale PIN_UNDER_REGIONS;
	uint32_t parked PIN_UNDER_REGIONS; /* its last step failed, and waits for a retry */
	struct pin_registration registrations[PIN_MAX_PLUGINS] PIN_UNDER_REGIONS;
};

struct pin_region_totals {
	size_t pinned;
	size_t peak_pinned;
	size_t pageable;
	size_t count;
	size_t discarded; /* of those: their room is about to come back */
};

/* The program has called mlockall, so what is locked is not ours to unlock. */
extern bool pin_is_all_locked PIN_UNDER_REGIONS;

/* A zeroed record that begins with a region.  Those of one kind all have one size. */
struct pin_region *pin_region_new(const struct pin_placement *placement, size_t record_size,
				  struct pin_error *error);

/* Other threads look at the phase first, and leave a region that is being built alone.  So its
 * maker may use what it has set itself without the lock. */
static inline void pin_region_vouch_as_maker(const struct pin_region *region)
	PIN_VOUCHES_FOR(pin_regions_lock) PIN_UNCHECKED
{
	pin_assert(region->phase == PIN_BUILDING);
}

/* Locks at least `least` and up to `most` more bytes.  Returns how many; 0 with no error code
 * means that the region has no room.  Calls no driver, and may be called under a pool's lock. */
size_t pin_region_advance(struct pin_region *region, size_t least, size_t most,
			  struct pin_error *error);

/* If only mlock has the region, these unlock pages and give them back: all that lie past `ready`,
 * or some inside it, which become a hole. */
bool pin_region_retreat(struct pin_region *region, size_t ready);
bool pin_region_make_hole(struct pin_region *region, char *start, size_t size);

/* Locks a part of a hole again.  A failure with no error code means that the region is unlocked. */
bool pin_region_fill_hole(struct pin_region *region, char *start, size_t size,
			  struct pin_error *error);

void pin_regions_get_totals(struct pin_region_totals *totals);

/* Discards whole pages with that advice, unless a driver has one or we have promised that it stays
 * in memory.  Gives 0, the kernel's error, or EBUSY.  May be called under a pool's lock. */
int pin_discard_unless_pinned(char *start, size_t size, int advice);

/* For a target that has let go of every region, and is about to be removed. */
void pin_regions_forget_provider(const struct pin_target *target);

/* Counts up whenever a region is spoiled. */
uint64_t pin_regions_spoiled(void);

/* The regions that share a page with a range, and all. */
extern struct pin_ranges pin_regions PIN_UNDER_REGIONS;
#define pin_for_each_region_in(region, start, size) \
	pin_for_each_overlap(struct pin_region, region, &pin_regions, start, size)
#define pin_for_each_region(region) pin_for_each_region_in(region, NULL, SIZE_MAX)

/* Whether a range must keep the very pages that it has.  Those that are only locked when touched
 * need not. */
bool pin_must_keep_pages(const char *start, size_t size) PIN_REQUIRES(pin_regions_lock);

/* Locks pages of a region in the way of its kind.  A failure leaves none of them locked. */
bool pin_region_lock(const struct pin_region *region, char *start, size_t size,
		     struct pin_error *error);

/* Whether the region's kind lets it lock so many more bytes. */
bool pin_region_may_lock(const struct pin_region *region, size_t bytes, struct pin_error *error)
	PIN_REQUIRES(pin_regions_lock);

/* Gives the budget back so much of the region's charge. */
void pin_region_refund(struct pin_region *region, size_t bytes) PIN_REQUIRES(pin_regions_lock);

/* Files the region under its base and size, with `ready` bytes to use. */
void pin_region_set_bounds(struct pin_region *region, size_t ready) PIN_REQUIRES(pin_regions_lock);

/* For a new region, which those who walk all regions can see already. */
static inline void pin_region_set_placement(struct pin_region *region,
					    const struct pin_placement *placement)
	PIN_REQUIRES(pin_regions_lock)
{
	region->placement = placement;
}
void pin_region_set_discarded(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

/* Sets the state that the registrations and the locking now imply. */
void pin_region_update(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

/* The slots of the targets that are to know it now. */
uint32_t pin_region_takers(const struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

/* Whether the region is of no use without that target. */
bool pin_region_needs(const struct pin_region *region, int slot) PIN_REQUIRES(pin_regions_lock);

/* Stops mlock's advance, and unmaps what it had not reached. */
void pin_region_seal(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

/* For pages that have lost their lock, as by munlockall.  A failure is a downgrade. */
void pin_region_lock_again(struct pin_region *region, char *start, size_t size)
	PIN_REQUIRES(pin_regions_lock);

/* The provider's allocation has gone from under it. */
void pin_region_lose(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

/* A forked child has the pages at most.  Its registrations must have been cleared. */
void pin_region_inherit(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

/* Unmaps a region that no plugin has; then it can be freed.  The first drops the lock for a while,
 * as munmap can take milliseconds.  The region is busy, so nobody else takes it meanwhile. */
void pin_region_unmap(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);
void pin_region_free(struct pin_region *region) PIN_REQUIRES(pin_regions_lock);

#endif
