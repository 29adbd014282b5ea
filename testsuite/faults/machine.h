/* machine.h - show the library another machine than the one that the test runs on. */
#ifndef TEST_FAULTS_MACHINE_H
#define TEST_FAULTS_MACHINE_H

#include <stdbool.h>

/* Set before the library's first call. */
extern struct machine {
	bool lacks_libnuma;
	bool has_empty_nodes;
	bool is_setuid;
	int bind_error; /* what mbind and set_mempolicy give; they never have an effect */
	unsigned long bound_nodes; /* a bit for each that mbind has been given */
	_Atomic bool is_impatient; /* every wait with a deadline runs out at once */
} machine;

/* From now on the library reads `text` in place of that file. */
void pretend_file(const char *path, const char *text);
void pretend_two_nodes(void); /* every page is found on the first */

#endif
