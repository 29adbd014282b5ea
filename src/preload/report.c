/* report.c - have the summary and the trace come from the program that the user started. */
#include "api/frontend.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t reporter; /* set before main; a child of vfork shares it */

static __attribute__((constructor)) void on_load(void)
{
	char pid[sizeof("-2147483648")];

	if (!secure_getenv("PINALLOC_STATS") && !secure_getenv("PINALLOC_TRACE"))
		return;
	snprintf(pid, sizeof(pid), "%d", getpid());
	if (pin_settings()->stats || pin_settings()->trace[0])
		setenv("PINALLOC_MAIN_PID", pid, false);
	if (!pin_core.is_descendant())
		reporter = getpid();
}

/* dash, and so many a script, ends like this. */
PIN_EXPORT void _exit(int status)
{
	if (reporter && reporter == getpid())
		pin_core.report_at_exit();
	for (;;)
		syscall(SYS_exit_group, status);
}

PIN_EXPORT void _Exit(int status)
{
	_exit(status);
}
