/* frontend.c - what the OpenMP library and the command call in the core. */
#include "api/frontend.h"

#include "base/stderr.h"
#include "engine/idle.h"
#include "engine/targets.h"
#include "region/obtain.h"
#include "target/loader.h"

#include <stdlib.h>

static void enter_as_guest(void)
{
	pin_stderr_remember(true);
	if (secure_getenv("PINALLOC_STATS") && pin_settings()->stats)
		pin_stderr_keep_over_exit();
}

const struct pin_core pin_core = {
	.enter_as_guest = enter_as_guest,
	.target_find_device = pin_target_find_device,
	.runtime = &pin_runtime,
	.await_loader = pin_await_loader,
	.join = pin_join,
	.allocator_use = pin_allocator_use,
	.idle_cap = pin_idle_cap,
	.effective_method = pin_effective_method,
	.plugin_file = pin_plugin_file,
};
