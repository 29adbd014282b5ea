/* process.c - follow the life of a program that knows nothing of us. */
#include "api/frontend.h"
#include "api/stats.h"
#include "engine/helper.h"
#include "malloc/locked.h"
#include "malloc/route.h"
#include "target/start.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pid_t reporter; /* set before main; a child of vfork shares it */

/* The summary and the trace are to come from the program that the user started. */
static void claim_reports(void)
{
	char pid[sizeof("-2147483648")];

	if (!secure_getenv("PINALLOC_STATS") && !secure_getenv("PINALLOC_TRACE"))
		return;
	snprintf(pid, sizeof(pid), "%d", getpid());
	if (pin_settings()->stats || pin_settings()->trace[0])
		setenv("PINALLOC_MAIN_PID", pid, false);
	if (!pin_is_descendant())
		reporter = getpid();
}

static void warn_of_pageable_copies(const char *plugin)
{
	bool is_cuda = strcmp(plugin, "cuda") == 0;

	if (pin_is_interrupted() || (pin_is_heap_offered() && pin_target_exists(plugin)))
		return;
	pin_warn("%s was not told of malloc's memory, as that could change this program's results, "
		 "so its copies stay pageable; %stake buffers from pin_alloc, or call "
		 "pin_wait_registered after choosing a device if the program waits for its "
		 "asynchronous copies",
		 is_cuda ? "CUDA" : "HIP", is_cuda ? "try `pinalloc run --on-use`, " : "");
}

/* A timed decay needs the helper, which neither malloc nor free can start. */
void pin_malloc_tell(enum pin_process_event event, const char *plugin)
{
	switch (event) {
	case PIN_PROCESS_LOADED:
		pin_core.enter_as_guest();
		claim_reports();
		break;
	case PIN_PROCESS_BEGINS:
		if (pin_settings()->decay.is_timed)
			pin_helper_start();
		break;
	case PIN_PROCESS_MAY_FORK:
		pin_install_fork_handlers();
		break;
	case PIN_PROCESS_FORKED:
		if (pin_settings()->decay.is_timed && !pin_is_interrupted())
			pin_helper_start_again();
		break;
	case PIN_PROCESS_QUITS:
		if (reporter && reporter == getpid())
			pin_report_at_exit();
		break;
	case PIN_PROCESS_LOADS_HSA:
		pin_store(&pin_locked_kind.expects_lead, true);
		break;
	case PIN_PROCESS_INHERITED:
		pin_targets_forbid(plugin);
		break;
	case PIN_PROCESS_ENDS_BESIDE:
		warn_of_pageable_copies(plugin);
		break;
	}
}
