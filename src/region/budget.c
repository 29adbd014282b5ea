/* budget.c - count pinned bytes, and refuse what would pass a cap. */
#include "region/budget.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"

enum { DEFAULT_PERCENT = 90, DEFAULT_MALLOC_PERCENT = 50 };

static _Atomic size_t taken;
static _Atomic size_t taken_by_malloc; /* part of `taken` */

size_t pin_budget(enum pin_kind kind)
{
	if (pin_settings()->max.is_set)
		return pin_settings()->max.bytes;
	return pin_usable_memory() / 100 *
	       (pin_is_mallocs(kind) ? DEFAULT_MALLOC_PERCENT : DEFAULT_PERCENT);
}

size_t pin_budget_taken(void)
{
	return pin_load(&taken);
}

bool pin_exceeds_memory(size_t size)
{
	return size > PIN_SURELY_FITS && size > pin_usable_memory();
}

static bool fits(enum pin_kind kind, size_t total)
{
	return (!pin_settings()->max.is_set && total <= PIN_SURELY_FITS) ||
	       total <= pin_budget(kind);
}

static bool refuse(enum pin_kind kind, size_t bytes, size_t in_use, struct pin_error *error)
{
	return pin_refuse(
		error, PIN_CAUSE_BUDGET,
		"cannot pin %s: the budget is %s and %s is in use; raise it with PINALLOC_MAX%s",
		PIN_SIZE(bytes), PIN_SIZE(pin_budget(kind)), PIN_SIZE(in_use),
		pin_settings()->max.is_set
			? ""
			: " (by default a share of the machine's or the cgroup's memory)");
}

bool pin_budget_could_fit(enum pin_kind kind, size_t bytes, struct pin_error *error)
{
	return !pin_is_charged_when_made(kind) || fits(kind, bytes) ||
	       refuse(kind, bytes, pin_load(&taken), error);
}

static bool take_from(_Atomic size_t *account, enum pin_kind kind, size_t bytes,
		      struct pin_error *error)
{
	size_t before = pin_load(account);

	do {
		if (!fits(kind, before + bytes))
			return refuse(kind, bytes, before, error);
	} while (!atomic_compare_exchange_weak(account, &before, before + bytes));
	return true;
}

bool pin_budget_take(enum pin_kind kind, size_t bytes, struct pin_error *error)
{
	if (pin_is_mallocs(kind) && !take_from(&taken_by_malloc, kind, bytes, error))
		return false;
	if (take_from(&taken, PIN_KIND_PINNED, bytes, error))
		return true;
	if (pin_is_mallocs(kind))
		pin_sub(&taken_by_malloc, bytes);
	return false;
}

/* Not below zero: a signal handler may have forked, and this be the child. */
void pin_budget_refund(enum pin_kind kind, size_t bytes)
{
	if (pin_is_mallocs(kind))
		pin_sub_to_zero(&taken_by_malloc, bytes);
	pin_sub_to_zero(&taken, bytes);
}

void pin_budget_reset(void)
{
	pin_store(&taken, 0);
	pin_store(&taken_by_malloc, 0);
}
