/* support.h - what the Check suites share.
 *
 * Check runs each test in a process of its own, and pinalloc reads its settings
 * on first use, so a test may call setenv() before it allocates. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include <check.h>
#include <pinalloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define ck_assert_contains(text, part)                                                       \
	do {                                                                                 \
		const char *whole_text = (text);                                             \
		ck_assert_msg(strstr(whole_text, (part)), "\"%s\" lacks \"%s\"", whole_text, \
			      (part));                                                       \
	} while (0)

/* Each program defines this.  It starts with no PINALLOC_ setting but the
 * plugin path, and with PINALLOC_PLUGINS=none. */
void add_tests(Suite *suite);

/* Adds a test case with a generous timeout. */
TCase *add_case(Suite *suite, const char *name);

/* Ends the program as skipped.  For add_tests(). */
__attribute__((noreturn)) void skip_program(const char *why);

/* Whether `bytes` can be locked; if not, prints that `what` is skipped and why. */
bool can_lock(size_t bytes, const char *what);

/* The kernel's view. */
size_t page_size(void);
size_t status_bytes(const char *field); /* such as "VmLck" */
bool kernel_has_locked(const void *address, size_t size);
size_t resident_pages(const void *address, size_t size);
bool is_mapped(const void *address);
void limit_memlock(size_t bytes); /* also drops CAP_IPC_LOCK, which hides the limit */

pin_stats_t current_stats(void);
pin_info_t query_block(const void *address);
uint64_t next_random(uint64_t *seed);

/* Collects warnings from now on, one to a line. */
void capture_warnings(void);
const char *captured_warnings(void);
int captured_warning_count(void);

/* Runs action(arg) in a child, which must abort after printing `message`. */
void assert_aborts(void (*action)(void *), void *arg, const char *message);

#endif
