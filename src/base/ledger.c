/* ledger.c - entries as locks of open file descriptions. */
#include "base/ledger.h"

#include "base/file.h"
#include "base/wait.h"

#define UNIT (4 * PIN_KIB)
enum { PLACE_SHIFT = 36 };

/* Thread ids repeat in other namespaces, so the time goes in too. */
uint32_t pin_ledger_choose_place(void)
{
	uint64_t mixed =
		(pin_now() ^ (uint64_t)pin_thread_id() << 32) * UINT64_C(0x9e3779b97f4a7c15);

	return (uint32_t)(mixed >> 32) % PIN_LEDGER_PLACES;
}

void pin_ledger_enter(int ledger, uint32_t place, size_t bytes)
{
	struct flock entry = { .l_type = bytes ? F_RDLCK : F_UNLCK,
			       .l_start = (off_t)place << PLACE_SHIFT,
			       .l_len = (off_t)(pin_round_up(bytes, UNIT) / UNIT) };

	if (ledger >= 0)
		fcntl(ledger, F_OFD_SETLK, &entry);
}

/* The kernel names any one lock in a range, so go on to both sides of it. */
size_t pin_ledger_sum(int ledger, uint32_t first, uint32_t end)
{
	size_t sum = 0;

	while (ledger >= 0 && first < end) {
		struct flock entry = { .l_type = F_WRLCK,
				       .l_start = (off_t)first << PLACE_SHIFT,
				       .l_len = (off_t)(end - first) << PLACE_SHIFT };

		if (fcntl(ledger, F_OFD_GETLK, &entry) != 0 || entry.l_type != F_RDLCK)
			break;
		off_t place = entry.l_start >> PLACE_SHIFT;

		if (place < first || entry.l_len == 0 || entry.l_len >> PLACE_SHIFT)
			break; /* some other program's lock */
		sum += (size_t)entry.l_len * UNIT + pin_ledger_sum(ledger, first, (uint32_t)place);
		first = (uint32_t)place + 1;
	}
	return sum;
}

/* A child that another thread has forked shares the description, so closing is not enough. */
void pin_ledger_close(int ledger)
{
	pin_ledger_enter(ledger, 0, 0);
	if (ledger >= 0)
		pin_close(ledger);
}
