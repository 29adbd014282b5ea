/* hsa-host.c - load the HSA plugin, and note what it tells its host. */
#include "hsa-host.h"

#include "support/support.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>

const struct pin_plugin *plugin;
struct pin_offer offer = { .size = sizeof(offer) };
char reason[256];
uint64_t calls_begun;
uint64_t calls_ended;
void (*on_call)(const char *function);

static int note_failure(int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	return error;
}

static void ignore_message(const char *format, ...)
{
	(void)format;
}

static uint64_t begin_call(void)
{
	return ++calls_begun;
}

static void end_call(uint64_t begin, const char *name, const char *function, int64_t result,
		     const char *format, ...)
{
	(void)result;
	(void)format;
	ck_assert(begin > 0 && begin <= calls_begun);
	ck_assert_str_eq(name, "hsa");
	if (on_call)
		on_call(function);
	calls_ended++;
}

static const struct pin_host host = { PIN_PLUGIN_ABI, sizeof(host), note_failure, ignore_message,
				      ignore_message, begin_call,   end_call,     NULL };

void open_plugin(void)
{
	void *library = dlopen(TEST_BUILD_DIR "/plugins/.libs/pinalloc-hsa.so", RTLD_NOW);

	ck_assert_msg(library, "%s", dlerror());
	plugin = dlsym(library, PIN_PLUGIN_SYMBOL);
	ck_assert_ptr_nonnull(plugin);
}

int start_plugin(void)
{
	return plugin->start(plugin->user_data, &host, &offer);
}

int join_plugin(void)
{
	return plugin->join(plugin->user_data, &host, &offer);
}
