/* stranger.c - a plugin whose driver the self-test does not know.  STRANGER says what it does:
 * provides, only-provides, registers, refuses, unlocks or nothing. */
#include <errno.h>
#include <pinalloc-plugin.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct pin_host *host;

static bool does(const char *what)
{
	return strcmp(getenv("STRANGER") ?: "", what) == 0;
}

static int start(void *user_data, const struct pin_host *services, struct pin_offer *offer)
{
	(void)user_data;
	host = services;
	if (!does("provides") && !does("only-provides"))
		offer->flags &= ~PIN_OFFER_ALLOCATE;
	if (does("only-provides") || does("nothing"))
		offer->flags &= ~PIN_OFFER_REGISTER;
	return 0;
}

static int allocate(void *user_data, struct pin_range *range)
{
	(void)user_data;
	range->base = malloc(range->length);
	return range->base ? 0 : ENOMEM;
}

static int release(void *user_data, struct pin_range *range)
{
	(void)user_data;
	free(range->base);
	return 0;
}

static int register_range(void *user_data, struct pin_range *range)
{
	(void)user_data;
	if (does("unlocks"))
		syscall(SYS_munlock, range->base, range->length);
	return does("refuses") ? host->fail(EIO, "the card is on strike") : 0;
}

static int unregister_range(void *user_data, struct pin_range *range)
{
	(void)user_data;
	(void)range;
	return 0;
}

PIN_PLUGIN_EXPORT const struct pin_plugin pinalloc_plugin = {
	.abi = PIN_PLUGIN_ABI,
	.size = sizeof(struct pin_plugin),
	.name = "card",
	.start = start,
	.allocate = allocate,
	.release = release,
	.register_range = register_range,
	.unregister_range = unregister_range,
};
