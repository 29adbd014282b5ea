/* lifetime.c - malloc must work at every moment of a process's life, and leave nothing behind. */
#include "scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MOST_DESCRIPTORS = 1024, THREADS = 3 };

static char *earliest_text;
static bool checks_after_destructors;
static bool have_destructors_run;
static atomic_bool is_over;

__attribute__((destructor)) static void note_destructors(void)
{
	have_destructors_run = true;
}

/* Check is gone by now, so a failure shows as the exit status. */
static void after_all_destructors(int status, void *unused)
{
	(void)status;
	(void)unused;
	if (!checks_after_destructors)
		return;
	ck_require(have_destructors_run, "the handler ran too early");
	exercise_heap();
}

/* An exit handler that is older than the loader's runs after every destructor. */
static void before_all_constructors(void)
{
	earliest_text = strdup("earliest");
	on_exit(after_all_destructors, NULL);
}

__attribute__((section(".preinit_array"),
	       used)) static void (*const preinit)(void) = before_all_constructors;

static void before_the_constructor(void)
{
	char *early_text = *(char **)must_find(RTLD_DEFAULT, "module_early_text");

	assert_locked(early_text, 1);
	ck_assert_str_eq(heap.realloc(early_text, LARGE), "early");
	ck_assert_str_eq(heap.realloc(earliest_text, LARGE), "earliest");
}

static void early_calls_obey_the_settings(void)
{
	ck_assert(!is_ours(earliest_text));
	ck_assert(!is_ours(*(char **)must_find(RTLD_DEFAULT, "module_early_text")));
	ck_assert(is_ours(must_malloc(LARGE)));
}

static void after_the_destructor(void)
{
	checks_after_destructors = true;
}

static void *touch_thread_storage(void *module)
{
	char *(*storage)(void) = must_find(module, "module_thread_storage");

	ck_require(is_ours(storage()) && *storage() == 0, "the loader's block");
	*storage() = 1;
	return NULL;
}

static int allocate_while_listing(struct dl_phdr_info *library, size_t size, void *unused)
{
	(void)library;
	(void)size;
	(void)unused;
	exercise_heap();
	return 0;
}

static void inside_the_loader(void)
{
	for (int round = 0; round < 5; round++) {
		void *module = must_open(MODULE_FILE, 0);

		dl_iterate_phdr(allocate_while_listing, NULL);
		join_thread(start_thread(touch_thread_storage, module));
		ck_assert_int_eq(dlclose(module), 0);
		ck_assert_ptr_null(dlopen("libmissing.so", RTLD_NOW));
		ck_assert_contains(dlerror(), "libmissing.so");
	}
	in_child(heap.free, NULL); /* the module's fork handlers must have gone with it */
}

static void dlerror_is_left_alone(void)
{
	struct family glibc = glibc_family();
	void *foreign = glibc.malloc(1);

	ck_assert_ptr_null(dlopen("libmissing.so", RTLD_NOW));
	exercise_heap();
	heap.malloc_usable_size(foreign);
	ck_assert_ptr_nonnull(dlerror());
}

static pthread_key_t key;
static atomic_int destructor_calls;

/* Sets the key again, and so runs in every round, before and after the replacement's own. */
static void destroy_value(void *block)
{
	heap.free(block);
	exercise_heap();
	if (++destructor_calls % PTHREAD_DESTRUCTOR_ITERATIONS != 0)
		pthread_setspecific(key, must_malloc(100));
}

static void *set_value(void *block)
{
	pthread_setspecific(key, block ?: must_malloc(100));
	return NULL;
}

static void in_key_destructors(void)
{
	enum { ROUNDS = 40 };

	ck_assert_int_eq(pthread_key_create(&key, destroy_value), 0);
	join_thread(start_thread(set_value, NULL));
	pin_stats_t before = current_stats();

	/* Every other thread first meets the heap in the destructor. */
	for (int round = 1; round < ROUNDS; round++)
		join_thread(start_thread(set_value, round % 2 ? must_malloc(100) : NULL));
	ck_assert_int_eq(destructor_calls, ROUNDS * PTHREAD_DESTRUCTOR_ITERATIONS);
	ck_assert_uint_le(current_stats().live_bytes, before.live_bytes + KIB);
}

static void in_destructors_of_high_keys(void)
{
	in_key_destructors();
	ck_assert_uint_gt(key, 32);
}

static void expect_handler_calls(void *count)
{
	ck_assert_int_eq(*(int *)must_find(RTLD_DEFAULT, "module_handler_calls"), *(int *)count);
}

static void in_fork_handlers(void)
{
	/* More than glibc has room for without malloc. */
	for (int i = 0; i < 100; i++)
		ck_assert_int_eq(pthread_atfork(exercise_heap, exercise_heap, exercise_heap), 0);
	in_child(expect_handler_calls, &(int){ 2 });
	expect_handler_calls(&(int){ 2 });
}

static void *keep_allocating(void *unused)
{
	while (!is_over)
		exercise_heap();
	return unused;
}

static void use_inherited(void *block)
{
	ck_require(has_pattern(block, LARGE, 1), "the child's copy differs");
	ck_require(pin_state(block) == PIN_STATE_PAGEABLE, "locks are not inherited");
	fill_pattern(block, LARGE, 2);
	heap.free(block);
	assert_locked(must_malloc(100), 100);
	assert_locked(must_malloc(LARGE), LARGE);
	exercise_heap();
}

static void fork_among_threads(void)
{
	char *block = must_malloc(LARGE);
	pthread_t threads[THREADS];

	fill_pattern(block, LARGE, 1);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(keep_allocating, NULL);
	for (int round = 0; round < 20; round++)
		in_child(use_inherited, block);
	is_over = true;
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
	ck_assert(has_pattern(block, LARGE, 1));
	assert_locked(block, LARGE);
}

static pthread_mutex_t programs_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_listing;

static int wait_for_lock(struct dl_phdr_info *library, size_t size, void *unused)
{
	(void)library;
	(void)size;
	(void)unused;
	is_listing = true;
	pthread_mutex_lock(&programs_lock);
	pthread_mutex_unlock(&programs_lock);
	return 1;
}

static void *list_libraries(void *module_is_loaded)
{
	await(flag_is_set(module_is_loaded));
	dl_iterate_phdr(wait_for_lock, NULL);
	return NULL;
}

/* As with an unwinder or a profiler that takes a lock of its own for each library. */
static void while_the_loaders_list_is_locked(void)
{
	atomic_bool is_loaded = false;
	pthread_t thread = start_thread(list_libraries, &is_loaded);

	pthread_mutex_lock(&programs_lock);
	must_open(LIBM_SO, 0);
	must_open(LIBRESOLV_SO, 0);
	is_loaded = true;
	await(is_listing);
	exercise_heap();
	pthread_mutex_unlock(&programs_lock);
	join_thread(thread);
}

static int count_descriptors(void)
{
	int count = 0;

	for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++)
		count += fcntl(descriptor, F_GETFD) >= 0;
	return count;
}

/* programs.sh covers what happens before main. */
static void no_driver_means_no_thread_or_descriptor(void)
{
	int descriptors = count_descriptors();

	must_open(MODULE_FILE, 0);
	exercise_heap();
	heap.free(must_malloc(64 * MIB));
	in_child(heap.free, NULL);
	assert_ok(pin_wait_registered());
	exercise_heap();
	ck_assert_int_eq(count_threads(), 1);
	ck_assert_int_eq(count_descriptors(), descriptors);
}

static void dlopen_is_not_interposed(void)
{
	ck_assert_ptr_eq(must_find(RTLD_DEFAULT, "dlopen"),
			 must_find(must_open(LIBDL_SO, 0), "dlopen"));
}

void add_tests(Suite *suite)
{
	static const struct scenario scenarios[] = {
		SCENARIO(before_the_constructor, .also_preload = MODULE_FILE),
		SCENARIO(early_calls_obey_the_settings, .settings = "PINALLOC_MIN_SIZE=1k",
			 .also_preload = MODULE_FILE),
		SCENARIO(after_the_destructor),
		SCENARIO(inside_the_loader),
		SCENARIO(dlerror_is_left_alone),
		SCENARIO(in_key_destructors),
		SCENARIO(in_destructors_of_high_keys, .also_preload = MODULE_FILE),
		SCENARIO(in_fork_handlers, .also_preload = MODULE_FILE),
		SCENARIO(fork_among_threads, .settings = "PINALLOC_QUIET=1"),
		SCENARIO(while_the_loaders_list_is_locked),
		SCENARIO(no_driver_means_no_thread_or_descriptor, .settings = "PINALLOC_QUIET=1"),
		SCENARIO(dlopen_is_not_interposed),
	};

	add_scenarios(suite, scenarios, COUNT_OF(scenarios));
}
