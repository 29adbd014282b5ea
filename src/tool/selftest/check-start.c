/* check-start.c - start each plugin alone and learn what it offers; then all of them together. */
#include "tool/selftest/checks.h"

#include <stdio.h>
#include <unistd.h>

/* The subject's own comes last in its list. */
static const struct pin_plugin_file *own_file(void)
{
	int count = 0;

	while (pin_core.plugin_file(count))
		count++;
	return pin_core.plugin_file(count - 1);
}

static void judge_file(const struct pin_plugin_file *file)
{
	if (file->state == PIN_FILE_BROKEN && subject->is_optional && access(file->path, F_OK) != 0)
		skip("it is not installed");
	snprintf(subject->name, sizeof(subject->name), "%s", file->name);
	if (file->state == PIN_FILE_SKIPPED)
		skip("%s", file->why.text);
	if (file->state != PIN_FILE_ACTIVE)
		give_up("%s", file->why.text);
	subject->can_register = file->target.offer.flags & PIN_OFFER_REGISTER;
}

void check_start(void)
{
	pin_device_info_t device = { .struct_size = sizeof(device) };

	/* The reason for a bad start goes into the report instead. */
	ignore_warnings();
	EXPECT_OK(pin_init);
	if (driver == &kernel_driver)
		return;
	judge_file(own_file());
	subject->has_provider = pin_core.effective_method(PIN_METHOD_NONE) != PIN_METHOD_MLOCK;
	subject->device_count = pin_device_count();
	driver->open();
	if (driver->describe)
		driver->describe(subject->device, sizeof(subject->device));
	else if (pin_device_info(0, &device) == 0)
		snprintf(subject->device, sizeof(subject->device), "%s", device.name);
}

/* The first subject is mlock, and the last is the one of this check. */
static void for_each_plugin(void (*step)(char *block), char *block)
{
	for (int i = 1; i < plan->subject_count - 1; i++) {
		struct subject *plugin = &plan->subjects[i];

		if (plugin->has_started && (plugin->has_provider || plugin->can_register)) {
			use_subject(plugin);
			step(block);
		}
	}
}

static void open_driver(char *unused)
{
	(void)unused;
	driver->open();
}

static void use_block(char *block)
{
	/* Another plugin may be the provider now, so the kernel is no judge. */
	if (driver->send)
		expect_usable(block, 64 * PIN_KIB);
	else
		expect_listed(block);
}

void check_together(void)
{
	for_each_plugin(open_driver, NULL);
	EXPECT_OK(pin_init);
	for_each_plugin(use_block, new_block(64 * PIN_KIB));
}
