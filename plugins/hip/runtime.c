/* runtime.c - find the HIP that the program has loaded, start it, and leave its threads as found.
 */
#include "hip.h"

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libamdhip64"
#define SYMBOL(result, name, parameters) { #name, offsetof(struct hip_runtime, name), false },
#define OPTIONAL(result, name, parameters) { #name, offsetof(struct hip_runtime, name), true },
#define ROCR_SYMBOL(name) SYMBOL(, name, )
#define ALL_SYMBOLS                      \
	ROCR_SYMBOL(hsa_system_get_info) \
	ROCR_SYMBOL(hsa_amd_memory_lock) \
	ROCR_SYMBOL(hsa_amd_memory_unlock) ROCR_SYMBOL(hsa_amd_pointer_info) HIP_FUNCTIONS(SYMBOL)

enum { CAPTURE_MODE_RELAXED = 2, PATCHES_PER_MINOR = 100000, LAST_WITHOUT_RESET = 502 };

struct hip_runtime hip;

static atomic_bool is_torn_down;

/* Its soname changes with each major version, and some packages bring a copy of their own. */
static int note_path(struct dl_phdr_info *library, size_t size, void *path)
{
	(void)size;
	if (strncmp(basename(library->dlpi_name), LIBRARY, strlen(LIBRARY)) != 0)
		return 0;
	snprintf(path, PATH_MAX, "%s", library->dlpi_name);
	return 1;
}

/* A library's handle also finds the functions of those that it needs. */
static int look_up(void)
{
	static const struct plugin_symbol symbols[] = { ALL_SYMBOLS HIP_GRAPH_FUNCTIONS(OPTIONAL) };
	char path[PATH_MAX];

	if (!dl_iterate_phdr(note_path, path))
		return hip.host->fail(EAGAIN, "the program has not loaded HIP");
	return plugin_load_driver(hip.host, path, true, symbols,
				  sizeof(symbols) / sizeof(symbols[0]), &hip);
}

/* Any question would start HIP, but it cannot be running unless ROCr is. */
static bool may_be_running(void)
{
	uint16_t major;

	return HIP_CALL(hsa_system_get_info, (HSA_SYSTEM_INFO_VERSION_MAJOR, &major),
			"VERSION_MAJOR") == HSA_STATUS_SUCCESS;
}

static void note_exit(void)
{
	atomic_store(&is_torn_down, true);
}

int hip_open(const struct pin_host *host, bool is_joining)
{
	int version = 0;
	int devices = 0;

	hip.host = host;
	int error = look_up();

	if (error)
		return error;
	if (is_joining && !may_be_running())
		return EAGAIN;
	int status = HIP_CALL(hipInit, (0), "flags 0");

	if (status != HIP_SUCCESS)
		return hip_fail(ENODEV, "hipInit", status);
	/* It runs before HIP's own destructors, after which a call can crash. */
	atexit(note_exit);
	error = HIP_TRY(hipRuntimeGetVersion, (&version), "-> %d", version)
			?: HIP_TRY(hipGetDeviceCount, (&devices), "-> %d", devices);
	hip.version = version / PATCHES_PER_MINOR;
	hip.resets_crash_on_aliases = devices == 1 && hip.version > LAST_WITHOUT_RESET;
	return error;
}

int hip_fail(int error, const char *function, int status)
{
	return hip.host->fail(error, "%s: %s (%d)", function,
			      hip.hipGetErrorName(status) ?: "an unnamed error", status);
}

bool hip_is_torn_down(void)
{
	return atomic_load(&is_torn_down);
}

int hip_fail_at_exit(void)
{
	return hip.host->fail(ESHUTDOWN, "HIP has shut down");
}

int hip_check(const char *function, int status)
{
	if (status == HIP_SUCCESS)
		return 0;
	return hip_fail(status == HIP_ERROR_OUT_OF_MEMORY ? ENOMEM : EIO, function, status);
}

static bool exchange_mode(int *mode)
{
	int wanted = *mode;

	return HIP_CALL(hipThreadExchangeStreamCaptureMode, (mode), "%d -> %d", wanted, *mode) ==
	       HIP_SUCCESS;
}

bool hip_enter(struct hip_visit *visit)
{
	if (hip_is_torn_down())
		return false;
	visit->had_error = HIP_CALL(hipPeekAtLastError, (), "%s", "") != HIP_SUCCESS;
	visit->capture_mode = CAPTURE_MODE_RELAXED;
	visit->is_relaxed = exchange_mode(&visit->capture_mode);
	return true;
}

void hip_leave(struct hip_visit *visit)
{
	if (visit->is_relaxed)
		exchange_mode(&visit->capture_mode);
	if (!visit->had_error)
		(void)HIP_CALL(hipGetLastError, (), "%s", "");
}
