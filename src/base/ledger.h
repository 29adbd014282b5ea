/* ledger.h - numbers that processes show each other, with no daemon and no file of ours.
 *
 * A ledger is any open file, and an entry is a read lock on it: its start gives the place and its
 * length the number.  The kernel drops it when its process dies.  A ledger of -1, or one that takes
 * no locks, is empty. */
#ifndef PIN_LEDGER_H
#define PIN_LEDGER_H

#include "base/compiler.h"

#define PIN_LEDGER_PLACES (UINT32_C(1) << 26)

/* One that nobody else is likely to have. */
uint32_t pin_ledger_choose_place(void);

/* 0 bytes removes the entry. */
void pin_ledger_enter(int ledger, uint32_t place, size_t bytes);

/* Of the others' entries in the places from `first` and before `end`. */
size_t pin_ledger_sum(int ledger, uint32_t first, uint32_t end);

void pin_ledger_close(int ledger);

#endif
