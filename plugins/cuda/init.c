/* init.c - call cuInit only where it cannot crash this process or a child.
 *
 * From CUDA 12.9 the driver logs its errors.  Once a process has called cuInit, its forked child
 * has no such log, and a cuInit that fails there crashes.  So we neither leave a failed call behind
 * where that can be foreseen, nor repeat a parent's.  A parent's call that has succeeded is not
 * repeated either, as the child shares its files with the driver of the parent. */
#include "driver.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t count_files(const char *pattern, bool (*counts)(const char *path))
{
	glob_t files;
	size_t count = 0;

	if (glob(pattern, GLOB_NOSORT, NULL, &files) == 0)
		for (size_t i = 0; i < files.gl_pathc; i++)
			count += counts(files.gl_pathv[i]);
	globfree(&files);
	return count;
}

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

/* Opening it would wake the GPU.  This heeds a cgroup's list of devices too. */
static bool is_allowed(const char *path)
{
	return faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) == 0;
}

static bool is_nvidias(const char *vendor_file)
{
	char vendor[16];

	return plugin_read_file(vendor_file, vendor, sizeof(vendor)) &&
	       strcmp(vendor, "0x10de\n") == 0;
}

/* Files can outlive the kernel module. */
static bool has_kernel_module(void)
{
	int control = open("/dev/nvidiactl", O_RDWR | O_CLOEXEC);

	return control >= 0 && close(control) == 0;
}

static bool may_reach_a_gpu(void)
{
	static const char gpu_files[] = "/dev/nvidia[0-9]*";

	/* WSL's and Tegra's */
	if (exists("/dev/dxg") || exists("/dev/nvmap"))
		return true;
	if (count_files(gpu_files, exists) > 0 && has_kernel_module())
		return count_files(gpu_files, is_allowed) > 0;
	/* The driver loads the module and makes the files through this program. */
	return exists("/usr/bin/nvidia-modprobe") &&
	       count_files("/sys/bus/pci/devices/*/vendor", is_nvidias) > 0;
}

/* The list ends at its first entry that is neither a number nor a UUID. */
static bool are_all_hidden(void)
{
	const char *list = getenv("CUDA_VISIBLE_DEVICES");

	if (!list)
		return false;
	list += strspn(list, " \t+");
	return !isdigit((unsigned char)*list) && strncmp(list, "GPU-", strlen("GPU-")) != 0 &&
	       strncmp(list, "MIG-", strlen("MIG-")) != 0;
}

/* "pid (name) state ppid pgrp session tty tpgid flags".  A kernel that sets no flags cannot say. */
static bool may_be_forked(void)
{
	enum { FIELDS_BEFORE_FLAGS = 7, FORKED_WITHOUT_EXEC = 0x40 };
	char status[256];
	const char *field = plugin_read_file("/proc/self/stat", status, sizeof(status))
				    ? strrchr(status, ')')
				    : NULL;

	for (int i = 0; field && i < FIELDS_BEFORE_FLAGS; i++)
		field = strchr(field + 1, ' ');
	unsigned long flags = field ? strtoul(field, NULL, 10) : 0;

	return flags == 0 || (flags & FORKED_WITHOUT_EXEC);
}

/* This is the one call that works after a cuInit that has failed, and not before. */
static bool has_been_tried(void)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

	if (cuda_exchange_capture_mode(&mode).code)
		return false;
	cuda_exchange_capture_mode(&mode);
	return true;
}

/* cuInit opens one of these, and leaves it open.  NVML opens only the other device files. */
static bool is_left_by_init(const char *descriptor)
{
	char file[64] = "";

	return readlink(descriptor, file, sizeof(file) - 1) > 0 &&
	       (strstr(file, "nvidia-uvm") || strcmp(file, "/dev/dxg") == 0 ||
		strcmp(file, "/dev/nvmap") == 0);
}

/* The call may also be another thread's, and under way; joining will find that out. */
static int leave_it_to_the_program(void)
{
	return cuda.host->fail(EAGAIN, "cuInit was called before this process was forked");
}

static int check_before_init(void)
{
	if (are_all_hidden())
		return cuda.host->fail(ENODEV, "CUDA_VISIBLE_DEVICES hides every device");
	if (!may_reach_a_gpu())
		return cuda.host->fail(ENODEV, "no NVIDIA device file is open to this process");
	return may_be_forked() && has_been_tried() ? leave_it_to_the_program() : 0;
}

int cuda_init(void)
{
	if (may_be_forked() && count_files("/proc/self/fd/*", is_left_by_init) > 0 &&
	    cuda_count_devices().code == CUDA_ERROR_NOT_INITIALIZED)
		return leave_it_to_the_program();
	if (cuda.cuLogsCurrent && cuda_count_devices().code == CUDA_ERROR_NOT_INITIALIZED) {
		int error = check_before_init();

		if (error)
			return error;
	}
	struct cuda_status status = CALL(cuInit, (0), "flags 0");

	return status.code ? cuda_fail(ENODEV, status) : 0;
}
