/* stranger.c - the toy as a file: a plugin whose driver the self-test does not know.  STRANGER says
 * what it does: provides, only-provides, registers, refuses, unlocks or nothing. */
#include "../support/toy-plugin.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Under a C name of its own, as it must be writable. */
PIN_PLUGIN_EXPORT struct pin_plugin descriptor __asm__(PIN_PLUGIN_SYMBOL);

static struct toy card;

static bool does(const char *what)
{
	return strcmp(getenv("STRANGER") ?: "", what) == 0;
}

static int misbehave(struct pin_range *range)
{
	if (does("unlocks"))
		syscall(SYS_munlock, range->base, range->length);
	return does("refuses") ? card.host->fail(EIO, "the card is on strike") : 0;
}

__attribute__((constructor)) static void set_up(void)
{
	descriptor = toy_descriptor(&card, "card", TOY_PROVIDES);
	card.register_range.decide = misbehave;
	if (!does("provides") && !does("only-provides"))
		card.withheld_offer |= PIN_OFFER_ALLOCATE;
	if (does("only-provides") || does("nothing"))
		card.withheld_offer |= PIN_OFFER_REGISTER;
}
