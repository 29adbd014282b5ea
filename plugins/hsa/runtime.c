/* runtime.c - hold a reference to the HSA runtime, and put its errors into words.
 *
 * hsa_shut_down() cannot tell whose reference it drops, so it is called only
 * for an hsa_init() of ours that succeeded. */
#include "rocr.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define KERNEL_DRIVER "/dev/kfd"

#define SYMBOL(function) { .name = #function, .offset = offsetof(struct rocr_functions, function) },
static const struct plugin_symbol symbols[] = { ROCR_FUNCTIONS(SYMBOL) };

int rocr_fail(const struct rocr *rocr, int error, const char *function, hsa_status_t status)
{
	const char *text = NULL;

	if (ROCR_CALL(rocr, hsa_status_string, (status, &text), "%#x", status) || !text)
		text = "status";
	/* The text is the status's name, a colon and a paragraph. */
	return rocr->host->fail(error, "%s: %.*s (%#x)", function, (int)strcspn(text, ":"), text,
				status);
}

int rocr_check(const struct rocr *rocr, const char *function, hsa_status_t status)
{
	if (status == HSA_STATUS_SUCCESS)
		return 0;
	return rocr_fail(rocr, status == HSA_STATUS_ERROR_OUT_OF_RESOURCES ? ENOMEM : EIO, function,
			 status);
}

/* ROCr reports every failure to load as a lack of resources, which would mislead. */
static int explain_failed_init(const struct rocr *rocr, hsa_status_t status)
{
	if (status != HSA_STATUS_ERROR_OUT_OF_RESOURCES)
		return rocr_fail(rocr, ENODEV, "hsa_init", status);
	if (access(KERNEL_DRIVER, R_OK | W_OK) != 0)
		return rocr->host->fail(ENODEV, "hsa_init: cannot open " KERNEL_DRIVER ": %m");
	return rocr->host->fail(ENODEV, "hsa_init: the runtime found no usable GPU (%#x)", status);
}

/* Gives EAGAIN unless the program holds a reference of its own. */
static int check_already_running(const struct rocr *rocr)
{
	uint16_t major;
	hsa_status_t status = ROCR_CALL(rocr, hsa_system_get_info,
					(HSA_SYSTEM_INFO_VERSION_MAJOR, &major), "VERSION_MAJOR");

	if (status == HSA_STATUS_ERROR_NOT_INITIALIZED)
		return EAGAIN;
	return rocr_check(rocr, "hsa_system_get_info", status);
}

/* Joining takes a reference too, or the program's hsa_shut_down() would end our
 * registrations without a sign. */
int rocr_open(struct rocr *rocr, bool is_joining)
{
	int error = plugin_load_driver(rocr->host, ROCR_SONAME, is_joining, symbols,
				       sizeof(symbols) / sizeof(symbols[0]), &rocr->call);

	if (!error && is_joining)
		error = check_already_running(rocr);
	if (error)
		return error;
	hsa_status_t status = ROCR_CALL(rocr, hsa_init, (), "%s", "");

	return status == HSA_STATUS_SUCCESS ? 0 : explain_failed_init(rocr, status);
}

void rocr_close(const struct rocr *rocr)
{
	hsa_status_t status = ROCR_CALL(rocr, hsa_shut_down, (), "%s", "");

	if (status != HSA_STATUS_SUCCESS)
		rocr->host->debug("hsa_shut_down gave %#x; the runtime stays open", status);
}
