/* plan.c - choose the subjects, and the trials that each of them faces. */
#include "tool/command.h"
#include "tool/isolate.h"
#include "tool/selftest/driver.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct probe *const observations[] = { start_observations, allocation_observations,
						    registration_observations, stream_observations,
						    context_observations };
static char **chosen_names;

static bool is_listed(const char *name, const struct probe *list)
{
	while (list->name && strcmp(list->name, name) != 0)
		list++;
	return list->name;
}

bool is_trial_name(const char *name)
{
	for (size_t i = 0; i < PIN_COUNT_OF(observations); i++) {
		if (is_listed(name, observations[i]))
			return true;
	}
	return is_listed(name, checks) || strcmp(name, start_probe.name) == 0 ||
	       strcmp(name, together_probe.name) == 0 || strcmp(name, on_use_probe.name) == 0 ||
	       strcmp(name, hazards_probe.name) == 0;
}

static bool is_chosen(const struct probe *probe)
{
	for (char **name = chosen_names; *name; name++) {
		if (strcmp(*name, probe->name) == 0)
			return true;
	}
	return !chosen_names[0];
}

static void add_to_list(struct subject *subject, const char *entry)
{
	size_t used = strlen(subject->plugins);

	if (used + strlen(entry) + 2 > sizeof(subject->plugins))
		fail(STATUS_USAGE, "PINALLOC_PLUGINS is too long");
	stpcpy(stpcpy(subject->plugins + used, used ? "," : ""), entry);
}

static struct subject *add_subject(const char *name, const struct driver *driver)
{
	struct subject *subject = &plan->subjects[plan->subject_count++];

	snprintf(subject->name, sizeof(subject->name), "%s", name);
	subject->driver = driver;
	return subject;
}

/* The driver goes by the file's name, since HIP's has to be loaded before its plugin. */
static const struct driver *driver_for(const char *entry)
{
	const char *slash = strrchr(entry, '/');
	char file[64];

	for (const struct driver *const *known = known_drivers; *known; known++) {
		snprintf(file, sizeof(file), "/pinalloc-%s.so", (*known)->name);
		if (slash ? strcmp(slash, file) == 0 : strcasecmp(entry, (*known)->name) == 0)
			return *known;
	}
	return &unknown_driver;
}

static void add_plugin(const char *entry, bool is_optional)
{
	const char *slash = strrchr(entry, '/');
	struct subject *subject = add_subject(slash ? slash + 1 : entry, driver_for(entry));

	snprintf(subject->entry, sizeof(subject->entry), "%s", entry);
	subject->is_optional = is_optional;
}

/* Not through the library, which would then have read its settings for every child. */
static void add_plugins(void)
{
	struct pin_slice list = pin_slice_of(getenv("PINALLOC_PLUGINS") ?: "");
	char *copy = format_text("%.*s", PIN_SLICE(list));

	for (const struct driver *const *known = known_drivers; *known && !list.length; known++)
		add_plugin((*known)->name, true);
	for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
		struct pin_slice entry = pin_slice_of(word);

		if (entry.length == 0 || pin_slice_is(entry, "none"))
			continue;
		if (plan->subject_count > PIN_MAX_PLUGINS)
			fail(STATUS_USAGE, "PINALLOC_PLUGINS names more than %d plugins",
			     PIN_MAX_PLUGINS);
		word[entry.start - word + (ptrdiff_t)entry.length] = '\0';
		add_plugin(entry.start, false);
	}
	free(copy);
}

static struct subject *find_started(const char *driver)
{
	for (int i = 0; i < plan->subject_count; i++) {
		struct subject *subject = &plan->subjects[i];

		if (subject->has_started && strcmp(subject->driver->name, driver) == 0)
			return subject;
	}
	return NULL;
}

static struct trial *add_trial(const struct probe *probe, struct subject *subject,
			       pin_method_t method)
{
	assert(plan->trial_count < MAX_TRIALS);

	struct trial *trial = &plan->trials[plan->trial_count++];
	const char *excuse = probe->excuse ? probe->excuse(subject) : NULL;

	*trial = (struct trial){ .probe = probe, .subject = subject, .method = method };
	if (excuse)
		conclude(trial, SKIPPED, "%s", excuse);
	return trial;
}

static void start(struct subject *subject)
{
	const char *needed = subject->driver->provider;
	const struct subject *provider = needed ? find_started(needed) : NULL;

	if (provider)
		add_to_list(subject, provider->entry);
	add_to_list(subject, subject->entry);

	const struct trial *trial = add_trial(&start_probe, subject, PIN_METHOD_NONE);

	run_pending();
	subject->has_started = trial->outcome == PASSED;
}

bool sees_pageable_blocks(const struct subject *subject)
{
	return subject->driver->provider && !subject->can_register;
}

static void add_checks(struct subject *subject, pin_method_t method)
{
	for (const struct probe *probe = checks; probe->name; probe++) {
		if (!is_chosen(probe))
			continue;
		struct trial *trial = add_trial(probe, subject, method);

		if (method == PIN_METHOD_REGISTER && !subject->can_register &&
		    !sees_pageable_blocks(subject))
			conclude(trial, SKIPPED, "%s", CANNOT_REGISTER);
	}
}

static void add_methods(struct subject *subject)
{
	if (subject->has_provider) {
		add_checks(subject, PIN_METHOD_REGISTER);
		add_checks(subject, PIN_METHOD_DRIVER);
	} else {
		add_checks(subject, PIN_METHOD_MLOCK);
	}
}

static void add_together(void)
{
	struct subject *all = add_subject("all", &unknown_driver);
	int count = 0;

	for (const struct subject *subject = plan->subjects + 1; subject < all; subject++) {
		if (subject->has_started) {
			add_to_list(all, subject->entry);
			all->start_seconds += subject->start_seconds;
			count++;
		}
	}
	if (count > 1 && is_chosen(&together_probe))
		add_trial(&together_probe, all, PIN_METHOD_NONE);
}

static void add_observation(const struct probe *probe)
{
	struct subject *cuda = find_started("cuda");
	struct subject *hsa = find_started("hsa");

	if (!cuda)
		conclude(add_trial(probe, plan->subjects, PIN_METHOD_NONE), SKIPPED,
			 "no CUDA device is in use");
	else if (!(probe->flags & INVOLVES_HSA))
		add_trial(probe, cuda, PIN_METHOD_NONE);
	else if (hsa)
		add_trial(probe, hsa, PIN_METHOD_NONE);
	else
		conclude(add_trial(probe, cuda, PIN_METHOD_NONE), SKIPPED,
			 "no HSA device is in use");
}

static void add_observations(void)
{
	for (size_t i = 0; i < PIN_COUNT_OF(observations); i++) {
		for (const struct probe *probe = observations[i]; probe->name; probe++) {
			if (is_chosen(probe))
				add_observation(probe);
		}
	}
}

void run_selftest(double seconds, char **names)
{
	chosen_names = names;
	plan = map_shared(sizeof(*plan));
	plan->seconds = seconds;
	plan->end = seconds_now() + seconds;

	struct subject *kernel = add_subject("mlock", &kernel_driver);

	strcpy(kernel->entry, "none");
	add_plugins();

	/* mlock is quick, so it is done before a driver can use up the time. */
	start(kernel);
	if (kernel->has_started)
		add_methods(kernel);
	run_pending();

	/* A plugin that relies on another's memory starts after it. */
	for (int late = 0; late <= 1; late++) {
		for (int i = 1; i < plan->subject_count; i++) {
			if ((plan->subjects[i].driver->provider != NULL) == late)
				start(&plan->subjects[i]);
		}
	}
	if (find_started("cuda") && (is_chosen(&hazards_probe) || is_chosen(&on_use_probe)))
		add_trial(&hazards_probe, find_started("cuda"), PIN_METHOD_NONE);
	run_pending();
	for (int i = 1; i < plan->subject_count; i++) {
		if (plan->subjects[i].has_started)
			add_methods(&plan->subjects[i]);
	}
	add_together();
	add_observations();
	run_pending();
	/* It makes many contexts, and gets the time that is left. */
	if (find_started("cuda") && is_chosen(&on_use_probe))
		add_trial(&on_use_probe, find_started("cuda"), PIN_METHOD_NONE);
	run_pending();
}
