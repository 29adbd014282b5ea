/* fake.c - the way into a fake driver: counting, failing and blocking its
 * calls on a test's orders, and watching over fork and exit. */
#include "fake-driver.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NAME_SIZE = 64, MAX_NAMES = 320, AUDITED_PER_CALL = 1, BACKGROUND_PAUSE_US = 500 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

/* All under the lock.  An empty name matches any call. */
static struct {
	char name[NAME_SIZE];
	uint64_t countdown; /* 0 when off */
	bool persists;
	int error;
	uint64_t seed;
	unsigned int permille;
	uint64_t injected;
} failing;
static struct {
	char name[NAME_SIZE];
	bool armed;
	bool occupied;
} gate;
static struct {
	const char *name;
	uint64_t count;
} counters[MAX_NAMES];
static struct {
	size_t bytes;
	bool has_thread;
	uint64_t background_rounds;
} churn;
static pid_t started_in;
static bool is_shut_down;
static long objects;
static const char *log_path;

static __thread bool is_exempt;
static __thread uint64_t thread_calls;
static __thread int callers_errno;

void fake_lock(void)
{
	pthread_mutex_lock(&lock);
}

void fake_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void fake_wait(void)
{
	pthread_cond_wait(&changed, &lock);
}

void fake_wake(void)
{
	pthread_cond_broadcast(&changed);
}

void fake_violation(const char *format, ...)
{
	char text[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "fake %s: violation: %s\n", fake_driver.name, text);
	abort();
}

void *fake_new(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		fake_violation("calloc refused the driver %zu bytes", size);
	return memory;
}

static const char *text_option(const char *name)
{
	char variable[2 * NAME_SIZE];

	snprintf(variable, sizeof(variable), "%s%s", fake_driver.prefix, name);
	return getenv(variable);
}

long fake_option(const char *name, long fallback)
{
	const char *text = text_option(name);
	char *end;

	if (!text || !*text)
		return fallback;
	long value = strtol(text, &end, 0);

	if (*end)
		fake_violation("%s%s=%s is not a number", fake_driver.prefix, name, text);
	return value;
}

/* Keeps no descriptor open, since tests look for those that pinalloc leaves. */
static void log_call(const char *name, int result)
{
	int file = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);

	if (file < 0)
		return;
	dprintf(file, "%s %d\n", name, result);
	close(file);
}

/* Two blocks at once, so that one cached block cannot serve both. */
static void churn_memory(void)
{
	char *volatile first = malloc(churn.bytes);
	char *volatile second = malloc(2 * churn.bytes);

	if (first)
		first[churn.bytes - 1] = 1;
	free(first);
	free(second);
}

static void *churn_in_background(void *unused)
{
	fake_lock();
	while (churn.bytes && !is_shut_down) {
		churn_memory();
		churn.background_rounds++;
		fake_unlock();
		usleep(BACKGROUND_PAUSE_US);
		fake_lock();
	}
	churn.has_thread = false;
	fake_unlock();
	return unused;
}

void fake_start_thread(void *(*run)(void *))
{
	pthread_t thread;
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, run, NULL) != 0)
		fake_violation("cannot start the driver's thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_detach(thread);
}

static void start_background_churn(void)
{
	if (!churn.bytes || churn.has_thread || started_in != getpid())
		return;
	fake_start_thread(churn_in_background);
	churn.has_thread = true;
}

static void shut_down(void)
{
	fake_lock();
	if (!is_shut_down && started_in == getpid()) {
		fake_audit_ranges(SIZE_MAX);
		is_shut_down = true;
		if (fake_driver.on_shutdown)
			fake_driver.on_shutdown();
	}
	fake_unlock();
}

void fake_mark_started(void)
{
	if (started_in)
		return;
	started_in = getpid();
	start_background_churn();
	if (fake_option("SHUTDOWN_AT_EXIT", 0))
		atexit(shut_down);
}

bool fake_is_shut_down(void)
{
	return is_shut_down;
}

void fake_count_objects(long change)
{
	objects += change;
}

static bool matches(const char *wanted, const char *name)
{
	return !wanted || !*wanted || strcmp(wanted, name) == 0;
}

static void count_call(const char *name)
{
	size_t slot = 0;

	while (counters[slot].name && counters[slot].name != name)
		if (++slot == MAX_NAMES)
			fake_violation("the driver has too many functions to count");
	counters[slot].name = name;
	counters[slot].count++;
	thread_calls++;
}

static uint64_t sum_calls(const char *name)
{
	uint64_t sum = 0;

	for (size_t slot = 0; slot < MAX_NAMES && counters[slot].name; slot++)
		if (matches(name, counters[slot].name))
			sum += counters[slot].count;
	return sum;
}

static void pass_gate(const char *name)
{
	if (!gate.armed || !matches(gate.name, name))
		return;
	gate.armed = false;
	gate.occupied = true;
	fake_wake();
	while (gate.occupied)
		fake_wait();
}

static bool is_due_to_fail(const char *name)
{
	if (failing.countdown && matches(failing.name, name) && --failing.countdown == 0) {
		failing.countdown = failing.persists;
		return true;
	}
	failing.seed = failing.seed * 6364136223846793005U + 1442695040888963407U;
	return (failing.seed >> 33) % 1000 < failing.permille;
}

int fake_enter(const char *name, bool can_fail)
{
	callers_errno = errno;
	fake_lock();
	if (started_in && started_in != getpid()) {
		if (!fake_option("CHILD_ERROR", 0))
			fake_violation("%s was called in a forked child", name);
		count_call(name);
		return (int)fake_option("CHILD_ERROR", 0);
	}
	fake_audit_ranges(AUDITED_PER_CALL);
	if (churn.bytes)
		churn_memory();
	if (is_exempt)
		return 0;
	count_call(name);
	pass_gate(name);
	if (!can_fail || !is_due_to_fail(name))
		return 0;
	failing.injected++;
	return failing.error ? failing.error : fake_driver.general_error;
}

int fake_leave(const char *name, int result)
{
	if (log_path && !is_exempt)
		log_call(name, result);
	fake_unlock();
	/* No driver promises to keep errno. */
	errno = is_exempt ? callers_errno : EILSEQ;
	return result;
}

static void order_failure(const char *name, uint64_t nth, int error, bool persists)
{
	fake_lock();
	snprintf(failing.name, sizeof(failing.name), "%s", name ? name : "");
	failing.countdown = nth;
	failing.error = error;
	failing.persists = persists;
	fake_unlock();
}

static void fail_nth(const char *name, uint64_t nth, int error)
{
	order_failure(name, nth, error, false);
}

static void fail_from(const char *name, uint64_t nth, int error)
{
	order_failure(name, nth, error, true);
}

static void fail_randomly(uint64_t seed, unsigned int permille)
{
	fake_lock();
	failing.seed = seed;
	failing.permille = permille;
	fake_unlock();
}

static void stop_failing(void)
{
	fail_nth(NULL, 0, 0);
	fail_randomly(0, 0);
}

static uint64_t failures(void)
{
	return FAKE_LOCKED(failing.injected);
}

static void block(const char *name)
{
	fake_lock();
	snprintf(gate.name, sizeof(gate.name), "%s", name ? name : "");
	gate.armed = true;
	fake_unlock();
}

static bool is_blocked(void)
{
	return FAKE_LOCKED(gate.occupied);
}

static void wait_until_blocked(void)
{
	fake_lock();
	while (!gate.occupied)
		fake_wait();
	fake_unlock();
}

static void unblock(void)
{
	fake_lock();
	gate.armed = false;
	gate.occupied = false;
	fake_wake();
	fake_unlock();
}

static void exempt_thread(bool exempt)
{
	is_exempt = exempt;
}

static uint64_t calls(const char *name)
{
	return FAKE_LOCKED(sum_calls(name));
}

static uint64_t calls_by_this_thread(void)
{
	return thread_calls;
}

static bool covers(const void *address, size_t size)
{
	return FAKE_LOCKED(fake_is_inside_one_range(address, size));
}

static bool touches(const void *address, size_t size)
{
	size_t bytes;

	return FAKE_LOCKED(fake_count_ranges(address, size, &bytes)) != 0;
}

static size_t range_count(void)
{
	size_t bytes;

	return FAKE_LOCKED(fake_count_ranges(NULL, SIZE_MAX, &bytes));
}

static size_t range_bytes(void)
{
	size_t bytes;

	(void)FAKE_LOCKED(fake_count_ranges(NULL, SIZE_MAX, &bytes));
	return bytes;
}

static long object_count(void)
{
	return FAKE_LOCKED(objects);
}

static void audit(void)
{
	fake_lock();
	fake_audit_ranges(SIZE_MAX);
	fake_unlock();
}

static void allocate_under_lock(size_t bytes)
{
	fake_lock();
	churn.bytes = bytes;
	start_background_churn();
	fake_unlock();
}

static uint64_t background_allocations(void)
{
	return FAKE_LOCKED(churn.background_rounds);
}

static bool is_started(void)
{
	return FAKE_LOCKED(started_in) != 0;
}

static bool sees(const void *address, size_t size)
{
	return FAKE_LOCKED(fake_read_kept_pages(address, size, NULL));
}

FAKE_EXPORT const struct fake_control fake_control = {
	.fail_nth = fail_nth,
	.fail_from = fail_from,
	.fail_randomly = fail_randomly,
	.stop_failing = stop_failing,
	.failures = failures,
	.block = block,
	.is_blocked = is_blocked,
	.wait_until_blocked = wait_until_blocked,
	.unblock = unblock,
	.exempt_thread = exempt_thread,
	.calls = calls,
	.calls_by_this_thread = calls_by_this_thread,
	.covers = covers,
	.touches = touches,
	.range_count = range_count,
	.range_bytes = range_bytes,
	.object_count = object_count,
	.audit = audit,
	.allocate_under_lock = allocate_under_lock,
	.background_allocations = background_allocations,
	.is_started = is_started,
	.shut_down = shut_down,
	.sees = sees,
};

static void order_failure_from_text(const char *text)
{
	const char *colon = strchr(text, ':');
	char name[NAME_SIZE];
	char *end;
	uint64_t nth = strtoull(colon ? colon + 1 : text, &end, 10);

	if (nth == 0 || (*end && strcmp(end, "+") != 0))
		fake_violation("%sFAIL=%s is not [name:]N[+]", fake_driver.prefix, text);
	snprintf(name, sizeof(name), "%.*s", colon ? (int)(colon - text) : 0, text);
	order_failure(name, nth, failing.error, *end == '+');
}

/* The parent's waiters do not exist here. */
static void resume_in_child(void)
{
	pthread_cond_init(&changed, NULL);
	fake_unlock();
}

__attribute__((constructor)) static void read_orders(void)
{
	const char *failure = text_option("FAIL");

	log_path = text_option("LOG");
	churn.bytes = (size_t)fake_option("MALLOC", 0);
	failing.error = (int)fake_option("ERROR", 0);
	if (failure && *failure)
		order_failure_from_text(failure);
	pthread_atfork(fake_lock, fake_unlock, resume_in_child);
}

__attribute__((destructor)) static void audit_at_exit(void)
{
	fake_lock();
	if (started_in == getpid())
		fake_audit_ranges(SIZE_MAX);
	fake_unlock();
}
