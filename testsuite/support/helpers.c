/* helpers.c - shorthands for the suites that go through the public header. */
#include "helpers.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* A prime, so that the pattern never lines up with a page or a size class. */
enum { PATTERN_PERIOD = 4099 };

static unsigned char pattern[2 * PATTERN_PERIOD];

__attribute__((constructor)) static void make_pattern(void)
{
	uint64_t seed = 1;

	for (size_t i = 0; i < PATTERN_PERIOD; i++)
		pattern[i] = pattern[i + PATTERN_PERIOD] = 1 + next_random(&seed) % UINT8_MAX;
}

static size_t chunk_at(size_t offset, size_t size)
{
	return size - offset < PATTERN_PERIOD ? size - offset : PATTERN_PERIOD;
}

void fill_pattern(void *block, size_t size, uint64_t tag)
{
	for (size_t at = 0; at < size; at += PATTERN_PERIOD)
		memcpy((char *)block + at, pattern + tag % PATTERN_PERIOD, chunk_at(at, size));
}

static bool repeats(const char *block, size_t size, const unsigned char *period)
{
	for (size_t at = 0; at < size; at += PATTERN_PERIOD)
		if (memcmp(block + at, period, chunk_at(at, size)) != 0)
			return false;
	return true;
}

bool has_pattern(const void *block, size_t size, uint64_t tag)
{
	return repeats(block, size, pattern + tag % PATTERN_PERIOD);
}

bool is_zeroed(const void *block, size_t size)
{
	static const unsigned char zeroes[PATTERN_PERIOD];

	return repeats(block, size, zeroes);
}

bool last_error_mentions(const char *cause)
{
	return *pin_last_error() && strstr(pin_last_error(), cause);
}

void *must_succeed(void *result)
{
	ck_require(result, "%s", pin_last_error());
	return result;
}

char *must_alloc(size_t size, pin_allocator_t *allocator)
{
	char *block = pin_alloc(size, allocator);

	ck_require(block, "%zu bytes: %s", size, pin_last_error());
	return block;
}

bool ranges_overlap(const void *one, size_t one_size, const void *other, size_t other_size)
{
	return (uintptr_t)one < (uintptr_t)other + other_size &&
	       (uintptr_t)other < (uintptr_t)one + one_size;
}

size_t random_size(uint64_t *seed, size_t largest)
{
	uint64_t bits = 64 - (uint64_t)__builtin_clzll(largest);
	size_t floor = (size_t)1 << next_random(seed) % bits;
	size_t size = floor + next_random(seed) % floor;

	return size < largest ? size : largest;
}

void assert_locked(const void *block, size_t size)
{
	ck_require(pin_state(block) == PIN_STATE_LOCKED &&
			   pin_state((const char *)block + size - 1) == PIN_STATE_LOCKED,
		   "%zu bytes at %p are in state %d", size, block, pin_state(block));
	ck_require(kernel_has_locked(block, size), "the kernel has not locked %zu bytes at %p",
		   size, block);
}

size_t locked_bytes(void)
{
	return status_bytes("VmLck");
}

bool page_is_locked(const void *address)
{
	const char *page = (const char *)address - (uintptr_t)address % page_size();

	/* The kernel refuses to invalidate a locked page. */
	return syscall(SYS_msync, page, 1L, (long)MS_INVALIDATE) != 0 && errno == EBUSY;
}

bool has_red_zones(void)
{
	return dlsym(RTLD_DEFAULT, "__asan_init");
}

bool has_sanitizer(void)
{
	return has_red_zones() || dlsym(RTLD_DEFAULT, "__tsan_init");
}

bool runs_if(bool condition, const char *what, const char *need)
{
	if (!condition)
		printf("skipped: %s: needs %s\n", what, need);
	return condition;
}

void *trim_in_thread(void *unused)
{
	pin_trim();
	return unused;
}

pthread_t start_thread(void *(*body)(void *), void *arg)
{
	pthread_t thread;
	int error = pthread_create(&thread, NULL, body, arg);

	ck_require(error == 0, "pthread_create: error %d", error);
	return thread;
}

void *join_thread(pthread_t thread)
{
	void *result;
	int error = pthread_join(thread, &result);

	ck_require(error == 0, "pthread_join: error %d", error);
	return result;
}

void assert_clean_exit(pid_t child)
{
	int status;

	ck_require(child > 0 && waitpid(child, &status, 0) == child, "no child: error %d", errno);
	ck_require(status == 0, "the child ended with status %#x", status);
}

void in_child(void (*action)(void *), void *arg)
{
	pid_t child = fork();

	if (child == 0) {
		action(arg);
		_exit(0);
	}
	assert_clean_exit(child);
}

static void *map_anonymous(size_t size, int sharing)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	ck_require(pages != MAP_FAILED, "mmap: error %d", errno);
	return pages;
}

char *map_pages(size_t count)
{
	return map_anonymous(count * page_size(), MAP_PRIVATE);
}

void *map_shared(size_t size)
{
	return map_anonymous(size, MAP_SHARED);
}

void *set_later(void *flag)
{
	usleep(200000);
	atomic_store((atomic_bool *)flag, true);
	return NULL;
}

int flag_is_set(void *flag)
{
	return atomic_load((atomic_bool *)flag);
}

const char *mapping_field(const void *address, const char *field)
{
	static char line[512];
	FILE *smaps = fopen("/proc/self/smaps", "r");
	size_t length = strlen(field);
	bool inside = false;
	bool found = false;

	ck_assert_ptr_nonnull(smaps);
	while (!found && fgets(line, sizeof(line), smaps)) {
		char *rest;
		uintptr_t start = strtoull(line, &rest, 16);

		if (*rest == '-')
			inside = start <= (uintptr_t)address &&
				 (uintptr_t)address < strtoull(rest + 1, NULL, 16);
		else
			found = inside && strncmp(line, field, length) == 0 && line[length] == ':';
	}
	fclose(smaps);
	ck_assert_msg(found, "smaps has no %s for %p", field, address);
	return line + length + 1;
}

const char *stderr_of(void (*action)(void))
{
	static char text[8 * KIB];
	int saved = dup(STDERR_FILENO);
	int file = memfd_create("stderr", 0);

	ck_assert(saved >= 0 && file >= 0);
	dup2(file, STDERR_FILENO);
	action();
	dup2(saved, STDERR_FILENO);
	ssize_t length = pread(file, text, sizeof(text) - 1, 0);

	ck_assert_int_ge(length, 0);
	text[length] = '\0';
	close(saved);
	close(file);
	return text;
}

void alloc_many(void **blocks, int count, size_t size, pin_allocator_t *allocator)
{
	for (int i = 0; i < count; i++)
		blocks[i] = must_alloc(size, allocator);
}

void free_many(void **blocks, int count)
{
	for (int i = 0; i < count; i++)
		pin_free(blocks[i]);
}

int alloc_until_refused(void **blocks, int room, size_t size, pin_allocator_t *allocator)
{
	for (int count = 0; count < room; count++) {
		blocks[count] = pin_alloc(size, allocator);
		if (!blocks[count])
			return count;
	}
	ck_abort_msg("%d blocks of %zu bytes were all granted", room, size);
	return room;
}

static void *work_then_idle(void *arg)
{
	struct idle_thread *idle = arg;

	idle->work();
	pthread_barrier_wait(&idle->barrier);
	pthread_barrier_wait(&idle->barrier);
	idle->work();
	return NULL;
}

void start_idle_thread(struct idle_thread *idle, void (*work)(void))
{
	idle->work = work;
	pthread_barrier_init(&idle->barrier, NULL, 2);
	idle->thread = start_thread(work_then_idle, idle);
	pthread_barrier_wait(&idle->barrier);
}

void end_idle_thread(struct idle_thread *idle)
{
	pthread_barrier_wait(&idle->barrier);
	join_thread(idle->thread);
	pthread_barrier_destroy(&idle->barrier);
}

void use_small_blocks(void)
{
	void *blocks[16];

	for (size_t size = 16; size <= 16 * KIB; size *= 4) {
		alloc_many(blocks, COUNT_OF(blocks), size, NULL);
		free_many(blocks, COUNT_OF(blocks));
	}
}

void assert_live_bytes(size_t usable)
{
	size_t slack = has_red_zones() ? usable / 8 + page_size() : 0;

	ck_assert_uint_ge(current_stats().live_bytes, usable);
	ck_assert_uint_le(current_stats().live_bytes, usable + slack);
}

void assert_nothing_left(void)
{
	pin_trim();
	pin_stats_t stats = current_stats();

	ck_assert_uint_eq(stats.live_bytes, 0);
	ck_assert_uint_eq(stats.held_bytes, 0);
	ck_assert_uint_eq(stats.cached_bytes, 0);
	ck_assert_uint_eq(stats.pinned_bytes, 0);
	ck_assert_uint_eq(stats.idle_bytes, 0);
	ck_assert_uint_eq(stats.pageable_bytes, 0);
	ck_assert_uint_eq(stats.regions, 0);
	ck_assert_uint_eq(locked_bytes(), 0);
}

bool advice_is_heeded(const char *what)
{
	return runs_if(madvise(NULL, 1, MADV_WILLNEED) != 0, what, "a kernel that heeds madvise");
}

bool is_linux_itself(const char *what)
{
	return runs_if(access("/proc/self/wchan", F_OK) == 0, what, "Linux itself");
}
