/* budget.c - count pinned bytes, and refuse what would pass a cap. */
#include "region/budget.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"

enum { DEFAULT_PERCENT = 90 };

static _Atomic size_t taken;

size_t pin_budget(const struct pin_kind *kind)
{
	if (pin_settings()->max.is_set)
		return pin_settings()->max.bytes;
	return pin_usable_memory() / 100 * (kind->budget_percent ?: DEFAULT_PERCENT);
}

size_t pin_budget_taken(void)
{
	return pin_load(&taken);
}

static bool fits(const struct pin_kind *kind, size_t total)
{
	return (!pin_settings()->max.is_set && total <= PIN_SURELY_FITS) ||
	       total <= pin_budget(kind);
}

static bool refuse(const struct pin_kind *kind, size_t bytes, size_t in_use,
		   struct pin_error *error)
{
	return pin_refuse(
		error, PIN_CAUSE_BUDGET,
		"cannot pin %s: the budget is %s and %s is in use; raise it with PINALLOC_MAX%s",
		PIN_SIZE(bytes), PIN_SIZE(pin_budget(kind)), PIN_SIZE(in_use),
		pin_settings()->max.is_set
			? ""
			: " (by default a share of the machine's or the cgroup's memory)");
}

bool pin_budget_could_fit(const struct pin_kind *kind, size_t bytes, struct pin_error *error)
{
	return kind->timing == PIN_WHEN_WANTED || fits(kind, bytes) ||
	       refuse(kind, bytes, pin_load(&taken), error);
}

bool pin_budget_fits_now(const struct pin_kind *kind, size_t bytes, size_t returning,
			 struct pin_error *error)
{
	size_t in_use = pin_load(&taken);

	return fits(kind, pin_excess(in_use, returning) + bytes) ||
	       refuse(kind, bytes, in_use, error);
}

static bool take_from(_Atomic size_t *account, const struct pin_kind *kind, size_t bytes,
		      struct pin_error *error)
{
	size_t before = pin_load(account);

	do {
		if (!fits(kind, before + bytes))
			return refuse(kind, bytes, before, error);
	} while (!atomic_compare_exchange_weak(account, &before, before + bytes));
	return true;
}

bool pin_budget_take(struct pin_kind *kind, size_t bytes, struct pin_error *error)
{
	if (kind->budget_percent && !take_from(&kind->charged, kind, bytes, error))
		return false;
	if (take_from(&taken, &pin_pinned_kind, bytes, error))
		return true;
	if (kind->budget_percent)
		pin_sub(&kind->charged, bytes);
	return false;
}

/* Not below zero: a signal handler may have forked, and this be the child. */
void pin_budget_refund(struct pin_kind *kind, size_t bytes)
{
	if (kind->budget_percent)
		pin_sub_to_zero(&kind->charged, bytes);
	pin_sub_to_zero(&taken, bytes);
}

void pin_budget_reset(void)
{
	pin_store(&taken, 0);
}
