/* helpers.h - shorthands for the suites that go through the public header. */
#ifndef TEST_HELPERS_H
#define TEST_HELPERS_H

#include "support/support.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A passing ck_assert takes a lock and writes to a file.  This one does nothing, so it suits
 * hot loops and threads that run across a fork. */
#define ck_require(condition, ...) ((condition) ? (void)0 : ck_abort_msg(__VA_ARGS__))

#define TRAIT_LIST(...) ((const pin_trait_t[]){ __VA_ARGS__ })
#define TRY_ALLOCATOR(...) \
	pin_init_allocator(COUNT_OF(TRAIT_LIST(__VA_ARGS__)), TRAIT_LIST(__VA_ARGS__))
#define NEW_ALLOCATOR(...) ((pin_allocator_t *)must_succeed(TRY_ALLOCATOR(__VA_ARGS__)))

#define TRY_SEGMENT(path, size, ...) \
	pin_segment_open(path, size, COUNT_OF(TRAIT_LIST(__VA_ARGS__)), TRAIT_LIST(__VA_ARGS__))
#define NEW_SEGMENT(...) ((pin_segment_t *)must_succeed(TRY_SEGMENT(__VA_ARGS__)))
#define IN_ONE_PIECE                          \
	{                                     \
		PIN_ATK_UNIT, PIN_ATV_DEFAULT \
	}
#define IN_BACKGROUND                            \
	{                                        \
		PIN_ATK_BACKGROUND, PIN_ATV_TRUE \
	}
#define FOR_READING                             \
	{                                       \
		PIN_ATK_READ_ONLY, PIN_ATV_TRUE \
	}

/* The call must give NULL, or the error number, and pin_last_error() must mention `cause`. */
#define assert_null(call, error, cause)                             \
	do {                                                        \
		errno = 0;                                          \
		const void *call_result = (call);                   \
		int call_errno = errno;                             \
		ck_assert_msg(!call_result, "%s succeeded", #call); \
		assert_error(call_errno, error, cause);             \
	} while (0)

#define assert_error(call, error, cause)                                                  \
	do {                                                                              \
		int call_error = (call);                                                  \
		ck_assert_msg(call_error == (error) && last_error_mentions(cause),        \
			      "expected %s and \"%s\", got %d and \"%s\"", #error, cause, \
			      call_error, pin_last_error());                              \
	} while (0)

#define assert_ok(call) ck_require((call) == 0, "%s: %s", #call, pin_last_error())

bool last_error_mentions(const char *cause); /* and is not empty */

__attribute__((returns_nonnull)) void *must_succeed(void *result);
__attribute__((returns_nonnull)) char *must_alloc(size_t size, pin_allocator_t *allocator);

/* Contents that depend on the tag and on the offset, so that a shifted copy shows. */
void fill_pattern(void *block, size_t size, uint64_t tag);
bool has_pattern(const void *block, size_t size, uint64_t tag);
bool is_zeroed(const void *block, size_t size);

bool ranges_overlap(const void *one, size_t one_size, const void *other, size_t other_size);

/* From 1 to `largest`, evenly spread over the powers of two. */
size_t random_size(uint64_t *seed, size_t largest);

/* Both pinalloc and the kernel must say that the range is locked. */
void assert_locked(const void *block, size_t size);
size_t locked_bytes(void);
bool page_is_locked(const void *address); /* much quicker than kernel_has_locked() */

/* Whether a sanitizer is at work.  Under ASan blocks have red zones, and every sanitizer makes
 * system calls of its own. */
bool has_red_zones(void);
bool has_sanitizer(void);

/* These say that `what` is skipped if they return false. */
bool advice_is_heeded(const char *what); /* an emulator may ignore madvise */
bool is_linux_itself(const char *what);  /* and not gVisor */

/* Returns `condition`, and says that `what` is skipped if it is false. */
bool runs_if(bool condition, const char *what, const char *need);

pthread_t start_thread(void *(*body)(void *), void *arg);
void *join_thread(pthread_t thread);
void *trim_in_thread(void *unused); /* a body for start_thread() */

/* Runs action(arg) in a forked child, whose assertions count as the test's. */
void in_child(void (*action)(void *), void *arg);
void assert_clean_exit(pid_t child);

/* Fresh private pages that are not pinalloc's. */
char *map_pages(size_t count);
void *map_shared(size_t size); /* shared with children */

/* A callback for pin_hold(), whose argument is an atomic_bool. */
int flag_is_set(void *flag);
void *set_later(void *flag); /* a body for start_thread(), which sets it after 200 ms */

/* The value of a field of smaps, such as "VmFlags", valid until the next call. */
const char *mapping_field(const void *address, const char *field);

/* What action() writes to stderr, valid until the next call. */
const char *stderr_of(void (*action)(void));

void alloc_many(void **blocks, int count, size_t size, pin_allocator_t *allocator);
void free_many(void **blocks, int count);

/* Returns how many blocks were granted, which must be fewer than `room`. */
int alloc_until_refused(void **blocks, int room, size_t size, pin_allocator_t *allocator);

/* A thread that does its work, sleeps until it is ended, and then does its work again. */
struct idle_thread {
	pthread_t thread;
	pthread_barrier_t barrier;
	void (*work)(void);
};

void start_idle_thread(struct idle_thread *idle, void (*work)(void));
void end_idle_thread(struct idle_thread *idle);

/* Leaves free blocks of several sizes in the calling thread's cache. */
void use_small_blocks(void);

/* The counter must equal the usable bytes, apart from any red zones. */
void assert_live_bytes(size_t usable);

/* Trims; then the counters and the kernel must agree that no memory is left. */
void assert_nothing_left(void);

#endif
