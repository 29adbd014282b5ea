/* segment.h - one large mapping, pinned from its start in pieces.
 *
 * A segment is a client of placement and of pin_register's ranges; the heap knows nothing of it.
 * Its pages go through two stages: fill.c brings them into memory, and pieces.c pins them.
 *
 * Invariant: pinned <= filled <= mapped, and none of them ever falls. */
#ifndef PIN_SEGMENT_H
#define PIN_SEGMENT_H

#include "region/caller-range.h"

#include <pthread.h>
#include <sys/types.h>

enum pin_backing {
	PIN_PRIVATE_PAGES,
	PIN_MEMORY_FILE, /* on tmpfs or hugetlbfs: its pages stay, and take room once for all */
	PIN_DISK_FILE    /* the kernel may drop its pages until they are pinned */
};

struct pin_segment {
	/* Constant once it is open. */
	char *base;
	size_t size;
	size_t mapped; /* the size in whole pages */
	size_t unit;   /* a piece begins only at a multiple of it */
	enum pin_backing backing;
	bool is_read_only;
	bool is_to_pin;
	bool may_lack_pages; /* a touch might be SIGBUS, so all are brought in at once */
	pid_t process;
	struct pin_placement placement;
	struct pin_outline *outline;
	char name[200]; /* for messages */

	bool has_thread;
	pthread_t thread;
	atomic_bool is_closing;

	/* Only the thread that has set `is_busy` uses the members after it. */
	atomic_bool is_busy;
	size_t filled;
	size_t largest_piece;

	_Atomic size_t pinned;
	atomic_bool has_failed; /* `failure` is constant from then on */
	struct pin_error failure;
	_Atomic uint32_t rounds; /* counts up after each piece, for those who wait */
};

/* file.c: sets the base, the sizes and the backing.  It makes or lengthens the file only when all
 * that can be checked beforehand is in order. */
bool pin_segment_map_file(struct pin_segment *segment, const char *path, struct pin_error *error);

/* fill.c: whether the limits allow the segment, of which `absent` bytes are not in memory yet. */
bool pin_segment_fits(const struct pin_segment *segment, size_t absent, struct pin_error *error);

/* The same, once a file on a disk has been mapped; and for its pages up to `end`, once filled. */
bool pin_segment_file_fits(const struct pin_segment *segment, struct pin_error *error);
bool pin_segment_file_stays(const struct pin_segment *segment, size_t end, struct pin_error *error);

/* For a new mapping, before any page is made for it. */
bool pin_segment_place(const struct pin_segment *segment, struct pin_error *error);

/* Brings in some more of the pages before `end`: few enough that a close need not wait long. */
bool pin_segment_fill_some(struct pin_segment *segment, size_t end, struct pin_error *error);

/* pieces.c: takes one step toward the next piece.  For the thread that has set `is_busy`. */
bool pin_segment_step(struct pin_segment *segment, struct pin_error *error);

/* worker.c: returns when so many bytes are pinned.  Without a thread, it takes the steps itself. */
bool pin_segment_reach(struct pin_segment *segment, size_t bytes, struct pin_error *error);

/* The first does nothing where no thread can be started. */
void pin_segment_start_thread(struct pin_segment *segment);
void pin_segment_stop_thread(struct pin_segment *segment);

#endif
