/* settings.c - read the PINALLOC_ variables, and apply what pin_configure changes. */
#include "base/settings.h"

#include "base/file.h"
#include "base/text.h"
#include "base/time.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define PREFIX "PINALLOC_"

struct kind {
	bool (*parse)(struct pin_slice text, void *field);
	void (*store)(void *to, const void *from); /* NULL if no other thread reads it meanwhile */
	const char *expected;
};

static bool parse_flag(struct pin_slice text, void *field)
{
	bool value;

	if (!pin_parse_bool(text, &value))
		return false;
	*(atomic_bool *)field = value;
	return true;
}

static bool parse_size(struct pin_slice text, void *field)
{
	struct pin_size_setting *setting = field;
	size_t bytes;

	if (!pin_parse_size(text, &bytes))
		return false;
	setting->bytes = bytes;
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
	*(_Atomic pin_method_t *)field = is_driver ? PIN_METHOD_DRIVER : PIN_METHOD_REGISTER;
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

static void store_flag(void *to, const void *from)
{
	*(atomic_bool *)to = *(const atomic_bool *)from;
}

static void store_size(void *to, const void *from)
{
	const struct pin_size_setting *given = from;
	struct pin_size_setting *setting = to;

	setting->bytes = given->bytes;
	setting->is_set = given->is_set;
}

static void store_method(void *to, const void *from)
{
	*(_Atomic pin_method_t *)to = *(const _Atomic pin_method_t *)from;
}

static const struct kind flag = { parse_flag, store_flag, "on or off" };
static const struct kind size = { parse_size, store_size, "a size such as 64k, 1.5 GiB or 50%" };
static const struct kind decay = { parse_decay, NULL, "off, or a time such as 500ms, 30s or 2min" };
static const struct kind method = { parse_method, store_method, "driver or register" };
static const struct kind text = { parse_text, NULL, "a text of under 4096 bytes" };

#define FIELD(member) \
	offsetof(struct pin_settings, member), sizeof(((struct pin_settings *)0)->member)

static const struct variable {
	const char *name;
	const struct kind *kind;
	size_t offset;
	size_t size;
	unsigned int fixed_when; /* PIN_PAST_ */
} variables[] = {
	{ "ENVIRONMENT", &flag, FIELD(environment),
	  PIN_PAST_READING }, /* first: it is no variable */
	{ "ALLOCATOR", &text, FIELD(allocator), PIN_PAST_DEFAULT_ALLOCATOR },
	{ "CACHE_MAX", &size, FIELD(cache_max), 0 },
	{ "DEBUG", &flag, FIELD(debug), 0 },
	{ "DECAY", &decay, FIELD(decay), PIN_PAST_READING },
	{ "MAIN_PID", &size, FIELD(main_pid), PIN_PAST_READING },
	{ "MAX", &size, FIELD(max), 0 },
	{ "METHOD", &method, FIELD(method), 0 },
	{ "MIN_SIZE", &size, FIELD(min_size), PIN_PAST_READING },
	{ "PLUGINS", &text, FIELD(plugins), PIN_PAST_LOADING },
	{ "PLUGIN_PATH", &text, FIELD(plugin_path), PIN_PAST_LOADING },
	{ "QUIET", &flag, FIELD(quiet), 0 },
	{ "STATS", &flag, FIELD(stats), 0 },
	{ "STRICT", &flag, FIELD(strict), 0 },
	{ "THREADS", &flag, FIELD(threads), PIN_PAST_READING },
	{ "TORCH", &flag, FIELD(torch), PIN_PAST_READING },
	{ "TRACE", &text, FIELD(trace), PIN_PAST_READING },
};

#define for_each_variable(variable)                         \
	for (const struct variable *(variable) = variables; \
	     (variable) < variables + PIN_COUNT_OF(variables); (variable)++)

static struct pin_lock lock = { .rank = PIN_RANK_SETTINGS };

/* These are written under the lock. */
static struct pin_settings current;
static _Atomic uint32_t configured; /* a bit for each variable that pin_configure has set */
static _Atomic uint32_t past;       /* PIN_PAST_ */

static atomic_bool is_forked;

static const struct variable *find_variable(struct pin_slice name)
{
	for_each_variable(variable)
		if (pin_slice_is(name, variable->name))
			return variable;
	return NULL;
}

bool pin_settings_apply(struct pin_settings *settings, const char *name, const char *value,
			struct pin_error *error)
{
	struct pin_slice given = pin_slice_of(value);
	struct pin_slice rest = pin_slice_of(name);
	const struct variable *variable =
		pin_slice_drop_prefix(&rest, PREFIX) ? find_variable(rest) : NULL;

	if (!variable || variable == variables || strncmp(name, PREFIX, strlen(PREFIX)) != 0 ||
	    strcmp(name + strlen(PREFIX), variable->name) != 0)
		return pin_fail(error, EINVAL, "%s is not a setting of pinalloc; ignoring it",
				name);
	return given.length == 0 ||
	       variable->kind->parse(given, (char *)settings + variable->offset) ||
	       pin_fail(error, EINVAL, "%s=\"%.60s\" is not %s; using the default", name, value,
			variable->kind->expected);
}

static bool is_two_words(struct pin_slice item)
{
	return memchr(item.start, ' ', item.length) && !memchr(item.start, '/', item.length);
}

/* The lists of plugins and of traits have commas too.  The first goes on until an item has an
 * equals sign, and the second until one names a setting. */
static struct pin_slice take_value(struct pin_slice *rest, const struct variable *variable)
{
	struct pin_slice value = pin_slice_take(rest, ',');
	bool has_traits = variable->offset == offsetof(struct pin_settings, allocator);

	while (rest->length > 0 &&
	       (has_traits || variable->offset == offsetof(struct pin_settings, plugins))) {
		struct pin_slice ahead = *rest;
		struct pin_slice item = pin_slice_take(&ahead, ',');
		struct pin_slice after = item;

		if (find_variable(pin_slice_take(&after, '=')) ||
		    (!has_traits && (memchr(item.start, '=', item.length) ||
				     pin_slice_is(value, "none") || is_two_words(item))))
			break;
		value.length = (size_t)(item.start + item.length - value.start);
		*rest = ahead;
	}
	return value;
}

bool pin_settings_parse(struct pin_changes *changes, const char *list, struct pin_error *error)
{
	for (struct pin_slice rest = pin_slice_of(list); rest.length > 0;) {
		struct pin_slice ahead = rest;
		struct pin_slice item = pin_slice_take(&ahead, ',');
		int shown = (int)pin_min(item.length, 60);

		if (item.length == 0) {
			rest = ahead;
			continue;
		}
		if (!memchr(item.start, '=', item.length))
			return pin_fail(error, EINVAL, "\"%.*s\" is not of the form name=value",
					shown, item.start);
		const struct variable *variable = find_variable(pin_slice_take(&rest, '='));

		if (!variable)
			return pin_fail(error, EINVAL, "\"%.*s\" names no setting", shown,
					item.start);
		struct pin_slice value = take_value(&rest, variable);
		void *field =
			memset((char *)&changes->values + variable->offset, 0, variable->size);

		if (!variable->kind->parse(value, field))
			return pin_fail(error, EINVAL, "the value in \"%.*s\" is not %s", shown,
					item.start, variable->kind->expected);
		changes->given |= 1U << (variable - variables);
	}
	return true;
}

static bool differs(const struct variable *variable, const struct pin_settings *one,
		    const struct pin_settings *other)
{
	const char *fields[] = { (const char *)one + variable->offset,
				 (const char *)other + variable->offset };

	return variable->kind == &text ? strcmp(fields[0], fields[1]) != 0
				       : memcmp(fields[0], fields[1], variable->size) != 0;
}

/* Writes only what differs, as other threads may be reading what is fixed. */
static void adopt(const struct pin_settings *values, uint32_t which) PIN_REQUIRES(lock)
{
	for_each_variable(variable) {
		char *to = (char *)&current + variable->offset;
		const char *from = (const char *)values + variable->offset;

		if (!(which >> (variable - variables) & 1) || !differs(variable, &current, values))
			continue;
		if (variable->kind->store)
			variable->kind->store(to, from);
		else
			memcpy(to, from, variable->size);
	}
	current.has_no_plugins = pin_slice_is(pin_slice_of(current.plugins), "none");
}

/* For `configured' and `past', which are read with no lock. */
static void add_bits(_Atomic uint32_t *set, uint32_t bits) PIN_REQUIRES(lock)
{
	pin_store(set, pin_load(set) | bits);
}

bool pin_settings_change(const struct pin_changes *changes, struct pin_error *error)
{
	PIN_GUARD(&lock);
	for_each_variable(variable)
		if (changes->given >> (variable - variables) & 1 &&
		    variable->fixed_when & pin_load(&past) &&
		    differs(variable, &current, &changes->values))
			return pin_fail(error, EBUSY,
					"it is too late to change the setting %s; configure it "
					"before the first use of pinalloc",
					variable->name);
	adopt(&changes->values, changes->given);
	add_bits(&configured, changes->given);
	return true;
}

void pin_settings_note_past(unsigned int event)
{
	PIN_GUARD(&lock);
	add_bits(&past, event);
}

bool pin_settings_exist(void)
{
	return pin_load(&past) || pin_load(&configured);
}

static void read_environment(struct pin_settings *settings, pin_complaint *complain)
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
			complain(&error);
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
	pin_lock_over_fork(&lock, phase);
}

/* For the two readings of the environment, of which the second follows the first. */
static struct pin_settings scratch;

static void read_once(void)
{
	PIN_KEEP_ERRNO;
	PIN_GUARD(&lock);

	scratch.decay.nanoseconds = PIN_LIFE_OF_IDLE;
	scratch.threads = true;
	scratch.environment = !(pin_load(&configured) & 1) || current.environment;
	if (scratch.environment) {
		read_environment(&scratch, NULL);
		read_rank(&current);
	}
	adopt(&scratch, ~pin_load(&configured));
	pin_store(&past, PIN_PAST_READING);
	pin_store(&pin_may_start_threads, current.threads);
}

const struct pin_settings *pin_settings_quietly(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_once);
	return &current;
}

void pin_settings_find_faults(pin_complaint *complain)
{
	if (current.environment)
		read_environment(&scratch, complain);
}
