/* robbery.pml - one thread empties another's cache, while the owner pushes and pops with no lock.
 *
 * This is src/heap/cache.h and cache.c for one size class, under the same names.  The owner makes
 * any calls in any order, and the robber robs again and again, both without end.  One robber is
 * enough, since pin_caches_rob keeps the list of threads locked.
 *
 * The code treats all blocks alike, so the model follows one, WATCHED, among any number of others.
 * What holds for that one holds for each:
 *
 *   - It is never had twice: whoever takes it from a slot finds that the cache still has it.
 *   - It is never lost: a cache that its owner has emptied no longer has it.
 *
 * Each of these macros plants a fault that must break one of the two:
 *
 *   NO_BARRIER          the robber leaves out membarrier
 *   CHECK_BEFORE_STORE  a pop reads the floor before it lowers the top, as the compiler could
 *                       arrange if it were not for the signal fence
 *   NO_RELEASE          the top is stored with no release, which matters with STORES_OVERTAKE
 *   KEEP_ROBBED_COUNT   the owner does not reset `robbed' when it empties its cache
 *
 * Left out are the blocks' state words, which a push stores before the release as it does the slot,
 * and the stash, which is only used under the lock.  The outbound bin is one that is never popped. */

#define OWNER 0
#define ROBBER 1
#define THREAD_COUNT 2

/* A stack grows from no slots to one, and then to three.  Each of those has its own place in
 * memory, with a slot below it.  The bin's three pointers come after them. */
#define MOST_STACKED 3
#define bottom (capacity + 1)
#define end_of_stack (bottom + capacity)
#define TOP (2 * MOST_STACKED + 1)
#define FLOOR (TOP + 1)
#define CEILING (TOP + 2)
#define WORD_COUNT (TOP + 3)

#include "store-buffers.pml"

#ifdef NO_RELEASE
#define publish_top(pointer) store(TOP, pointer)
#else
#define publish_top(pointer) store_release(TOP, pointer)
#endif

/* What a slot can have. */
#define ANOTHER 0
#define WATCHED 1

mtype = { CLOSED, OPEN, ROBBED };

/* The thread's lock and what is under it.  These need no buffer, as unlocking would drain it. */
bool thread_lock;
mtype state = CLOSED;
byte capacity;
byte robbed;

/* Whether the cache has the watched block.  If not, the program, an inbox or a slab has it, and
 * any of those can pass it to any other.  The real code keeps no such record. */
bool is_cached;

inline choose_block_from_outside()
{
	if
	:: !is_cached -> block = WATCHED
	:: block = ANOTHER
	fi
}

inline note_block_entering()
{
	d_step { is_cached = is_cached || block == WATCHED; block = ANOTHER }
}

inline note_block_leaving()
{
	d_step {
		if
		:: block == WATCHED -> assert(is_cached); is_cached = false /* not had twice */
		:: else
		fi;
		block = ANOTHER
	}
}

/* Or the search would tell states apart by values that are never read again. */
inline forget_pointers()
{
	d_step { top = 0; limit = 0; slot = 0 }
}

/* The fast paths.  Each step is one access to memory, and the robber can come between any two. */

inline pin_bin_pop()
{
	load(top, TOP);
	top--;
#ifdef CHECK_BEFORE_STORE
	load(limit, FLOOR);
	publish_top(top);
#else
	publish_top(top);
	load(limit, FLOOR);
#endif
	if
	:: top < limit ->
		publish_top(top + 1);
		has_succeeded = false
	:: else ->
		load(block, top);
		note_block_leaving();
		has_succeeded = true
	fi;
	forget_pointers()
}

inline pin_bin_push()
{
	load(top, TOP);
	load(limit, CEILING);
	if
	:: top >= limit ->
		has_succeeded = false
	:: else ->
		choose_block_from_outside();
		store(top, block);
		note_block_entering();
		publish_top(top + 1);
		has_succeeded = true
	fi;
	forget_pointers()
}

/* The slow paths, all under the thread's lock. */

inline set_state(new_state)
{
	state = new_state;
	if
	:: state == OPEN -> store(FLOOR, bottom); store(CEILING, end_of_stack)
	:: else -> store(CEILING, bottom); store(FLOOR, end_of_stack)
	fi
}

inline give_slots(first, last)
{
	for (slot : first .. last) {
		load(block, slot);
		note_block_leaving()
	}
}

inline copy_slots(destination, source, how_many)
{
	for (slot : 0 .. how_many - 1) {
		load(block, source + slot);
		store(destination + slot, block)
	}
	block = ANOTHER
}

/* As in count_in, a pop that is backing out can leave the top below the first slot that is left. */
inline hand_over()
{
	load(top, TOP);
	if
	:: top > bottom + robbed ->
		give_slots(bottom + robbed, top - 1);
		robbed = top - bottom
	:: else
	fi;
	forget_pointers()
}

/* `empty' in cache.c; Promela keeps that word for itself. */
inline empty_cache()
{
	if
	:: state != CLOSED ->
		set_state(CLOSED);
		hand_over();
#ifndef KEEP_ROBBED_COUNT
		robbed = 0;
#endif
		store(TOP, bottom)
	:: else
	fi;
	assert(!is_cached) /* not lost */
}

inline open_cache()
{
	if
	:: state == ROBBED -> empty_cache()
	:: else
	fi;
	if
	:: is_bypassed = true
	:: is_bypassed = false;
		if
		:: state == CLOSED -> set_state(OPEN)
		:: else
		fi
	fi
}

inline enlarge()
{
	load(top, TOP);
	top = top - bottom; /* the count */
	copy_slots(2 * bottom, bottom, top);
	capacity = 2 * capacity + 1;
	store(TOP, bottom + top);
	store(FLOOR, bottom);
	store(CEILING, end_of_stack);
	forget_pointers()
}

/* The home gives any number of blocks from none to a batch, which is half a stack. */
inline refill_and_pop()
{
	if
	:: capacity == 0 -> enlarge()
	:: else
	fi;
	slot = bottom;
	do
	:: slot < bottom + (capacity + 1) / 2 ->
		choose_block_from_outside();
		store(slot, block);
		note_block_entering();
		slot++
	:: break
	od;
	store(TOP, slot);
	pin_bin_pop()
}

#define kept (capacity / 2)
#define given (capacity - kept)

/* Whether a full stack grows is left open, which covers the swings and a lack of memory. */
inline make_room()
{
	load(top, TOP);
	if
	:: top < end_of_stack
	:: top >= end_of_stack && capacity < MOST_STACKED ->
		enlarge()
	:: top >= end_of_stack ->
		give_slots(bottom, bottom + given - 1);
		copy_slots(bottom, bottom + given, kept);
		store(TOP, bottom + kept)
	fi;
	forget_pointers()
}

/* The owner's calls.  A block that passes the cache by stays outside it, so that is not shown. */

inline pin_cache_alloc()
{
	pin_bin_pop();
	if
	:: !has_succeeded ->
		lock(thread_lock);
		open_cache();
		if
		:: !is_bypassed -> refill_and_pop()
		:: else
		fi;
		unlock(thread_lock)
	:: else
	fi
}

inline pin_cache_free()
{
	pin_bin_push();
	if
	:: !has_succeeded ->
		lock(thread_lock);
		open_cache();
		if
		:: !is_bypassed -> make_room(); pin_bin_push()
		:: else
		fi;
		unlock(thread_lock)
	:: else
	fi
}

inline pin_cache_flush()
{
	lock(thread_lock);
	empty_cache();
	unlock(thread_lock)
}

active proctype owner()
{
	byte top, limit, slot, block;
	bool has_succeeded, is_bypassed;

	atomic { /* add_cache */
		memory[TOP] = bottom;
		memory[FLOOR] = bottom;
		memory[CEILING] = bottom;
		run drainer(OWNER);
		run drainer(ROBBER)
	}
	do
	::	if
		:: pin_cache_alloc()
		:: pin_cache_free()
		:: pin_cache_flush()
		fi;
		d_step { has_succeeded = false; is_bypassed = false }
	od
}

/* pin_caches_rob */
active proctype robber()
{
	byte top, limit, slot, block;
	bool has_victim;

	do
	::	lock(thread_lock);
		if
		:: state == OPEN -> set_state(ROBBED)
		:: else
		fi;
		has_victim = (state == ROBBED);
		unlock(thread_lock);
		if
		:: has_victim ->
#ifndef NO_BARRIER
			has_drained(ROBBER) && has_drained(OWNER); /* membarrier */
#endif
			lock(thread_lock);
			if
			:: state == ROBBED -> hand_over()
			:: else
			fi;
			unlock(thread_lock)
		:: skip /* there is nothing to take, or the kernel offers no barrier */
		fi
	od
}
