/* settings.c - read the PINALLOC_ variables, and open the files that they ask for. */
#include "base/settings.h"

#include "base/diag.h"
#include "base/stderr.h"
#include "base/text.h"
#include "base/trace.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define PREFIX "PINALLOC_"

struct kind {
	bool (*parse)(struct pin_slice text, void *field);
	const char *expected;
};

static bool parse_flag(struct pin_slice text, void *field)
{
	return pin_parse_bool(text, field);
}

static bool parse_size(struct pin_slice text, void *field)
{
	struct pin_size_setting *setting = field;

	if (!pin_parse_size(text, &setting->bytes))
		return false;
	setting->is_set = true;
	return true;
}

static bool parse_decay(struct pin_slice text, void *field)
{
	struct pin_decay_setting *decay = field;

	if (pin_slice_is(text, "off"))
		return decay->is_off = true;
	return pin_parse_duration(text, &decay->nanoseconds) && (decay->is_timed = true);
}

static bool parse_method(struct pin_slice text, void *field)
{
	bool is_driver = pin_slice_is(text, "driver");

	if (!is_driver && !pin_slice_is(text, "register"))
		return false;
	*(pin_method_t *)field = is_driver ? PIN_METHOD_DRIVER : PIN_METHOD_REGISTER;
	return true;
}

/* Copied, because programs overwrite their environment to set a process title. */
static bool parse_text(struct pin_slice text, void *field)
{
	if (text.length >= PIN_SETTING_TEXT)
		return false;
	*(char *)mempcpy(field, text.start, text.length) = '\0';
	return true;
}

static const struct kind flag = { parse_flag, "on or off" };
static const struct kind size = { parse_size, "a size such as 64k, 1.5 GiB or 50%" };
static const struct kind decay = { parse_decay, "off, or a time such as 500ms, 30s or 2min" };
static const struct kind method = { parse_method, "driver or register" };
static const struct kind text = { parse_text, "a text of under 4096 bytes" };

static const struct variable {
	const char *name;
	const struct kind *kind;
	size_t offset;
} variables[] = {
	{ PREFIX "ALLOCATOR", &text, offsetof(struct pin_settings, allocator) },
	{ PREFIX "CACHE_MAX", &size, offsetof(struct pin_settings, cache_max) },
	{ PREFIX "DEBUG", &flag, offsetof(struct pin_settings, debug) },
	{ PREFIX "DECAY", &decay, offsetof(struct pin_settings, decay) },
	{ PREFIX "MAIN_PID", &size, offsetof(struct pin_settings, main_pid) },
	{ PREFIX "MAX", &size, offsetof(struct pin_settings, max) },
	{ PREFIX "METHOD", &method, offsetof(struct pin_settings, method) },
	{ PREFIX "MIN_SIZE", &size, offsetof(struct pin_settings, min_size) },
	{ PREFIX "PLUGINS", &text, offsetof(struct pin_settings, plugins) },
	{ PREFIX "PLUGIN_PATH", &text, offsetof(struct pin_settings, plugin_path) },
	{ PREFIX "QUIET", &flag, offsetof(struct pin_settings, quiet) },
	{ PREFIX "STATS", &flag, offsetof(struct pin_settings, stats) },
	{ PREFIX "STRICT", &flag, offsetof(struct pin_settings, strict) },
	{ PREFIX "TRACE", &text, offsetof(struct pin_settings, trace) },
};

static struct pin_settings current;
static atomic_bool is_forked;
static struct pin_error trace_error;

bool pin_settings_apply(struct pin_settings *settings, const char *name, const char *value,
			struct pin_error *error)
{
	struct pin_slice given = pin_slice_of(value);

	for (size_t i = 0; i < PIN_COUNT_OF(variables); i++) {
		const struct variable *variable = &variables[i];

		if (strcmp(name, variable->name) != 0)
			continue;
		if (given.length == 0 ||
		    variable->kind->parse(given, (char *)settings + variable->offset))
			return true;
		return pin_fail(error, EINVAL, "%s=\"%.60s\" is not %s; using the default", name,
				value, variable->kind->expected);
	}
	return pin_fail(error, EINVAL, "%s is not a setting of pinalloc; ignoring it", name);
}

static void read_environment(struct pin_settings *settings, bool complain)
{
	/* A setuid program must not obey, nor print, what its caller has set. */
	if (getauxval(AT_SECURE))
		return;
	for (char **entry = environ; entry && *entry; entry++) {
		struct pin_slice rest = { *entry, strcspn(*entry, "=") };
		struct pin_error error;
		char name[64];

		if (!pin_slice_drop_prefix(&rest, PREFIX))
			continue;
		size_t length = strlen(PREFIX) + rest.length;

		snprintf(name, sizeof(name), "%.*s", (int)length, *entry);
		/* A name that was cut short cannot be looked up, and is no setting either. */
		const char *value = length < sizeof(name) ? getenv(name) : "";

		if (value && !pin_settings_apply(settings, name, value, &error) && complain)
			pin_warn("%s", error.text);
	}
}

/* The innermost launcher comes first: torchrun or mpirun may run under Slurm.  RANK alone could be
 * anybody's. */
static void read_rank(struct pin_settings *settings)
{
	const char *rank = secure_getenv("LOCAL_RANK") ? secure_getenv("RANK") : NULL;

	rank = rank ?: secure_getenv("OMPI_COMM_WORLD_RANK") ?: secure_getenv("PMI_RANK") ?: secure_getenv("PMIX_RANK") ?: secure_getenv("SLURM_PROCID");
	if (rank && strlen(rank) < sizeof(settings->rank) && !rank[strspn(rank, "0123456789")])
		memcpy(settings->rank, rank, strlen(rank));
}

bool pin_is_descendant(void)
{
	return pin_load(&is_forked) ||
	       (current.main_pid.is_set && current.main_pid.bytes != (size_t)getpid());
}

void pin_settings_fork(enum pin_fork_phase phase)
{
	if (phase == PIN_FORK_CHILD)
		pin_store(&is_forked, true);
}

static void read_once(void)
{
	PIN_KEEP_ERRNO;

	current.decay.nanoseconds = PIN_LIFE_OF_IDLE;
	read_environment(&current, false);
	read_rank(&current);
	if (current.stats)
		pin_stderr_remember(false);
	if (current.trace[0])
		pin_trace_start(current.trace, current.rank, &trace_error);
}

/* A second pass, outside pthread_once, as the user's handler may call back. */
static void complain_once(void)
{
	static struct pin_settings scratch;

	read_environment(&scratch, true);
	if (trace_error.code)
		pin_warn("%s", trace_error.text);
}

const struct pin_settings *pin_settings(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static atomic_bool is_read;

	/* Acquire, paired with the exchange below: publishes `current`. */
	if (likely(atomic_load_explicit(&is_read, memory_order_acquire)) && !PIN_MUST_TELL_TSAN)
		return &current;
	pthread_once(&once, read_once);
	if (!atomic_exchange_explicit(&is_read, true, memory_order_acq_rel))
		complain_once();
	return &current;
}
