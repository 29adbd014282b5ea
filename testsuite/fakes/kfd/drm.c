/* drm.c - the functions of libdrm that ROCr needs to start.  A device's handle is its name. */
#include "driver.h"

#include <unistd.h>

#pragma GCC visibility push(default)
#include <libdrm/amdgpu.h>
int drmOpenRender(int minor);
int drmClose(int file);
#pragma GCC visibility pop

enum { FAMILY_AI = 141, COUNTER_KILOHERTZ = 1000000 };

/* All render nodes are one file, so the one that this thread opened last is meant. */
static __thread int last_opened;
static char names[MOST_GPUS][32];

int drmOpenRender(int minor)
{
	if (minor < FIRST_RENDER_MINOR || minor >= FIRST_RENDER_MINOR + settings()->gpus)
		return -ENOENT;
	last_opened = minor - FIRST_RENDER_MINOR;
	return open_driver_file();
}

int drmClose(int file)
{
	return close(file);
}

int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor,
			     amdgpu_device_handle *device)
{
	if (!is_driver_file(file))
		return -EBADF;
	*major = 3;
	*minor = 49;
	snprintf(names[last_opened], sizeof(names[0]), KFD_GPU_NAME "%d", last_opened);
	*device = (amdgpu_device_handle)names[last_opened];
	return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle device)
{
	(void)device;
	return 0;
}

/* ROCr closes the file that it had, and keeps this one. */
int amdgpu_device_get_fd(amdgpu_device_handle device)
{
	(void)device;
	return open_driver_file();
}

const char *amdgpu_get_marketing_name(amdgpu_device_handle device)
{
	return (const char *)device;
}

int amdgpu_query_gpu_info(amdgpu_device_handle device, struct amdgpu_gpu_info *info)
{
	(void)device;
	*info = (struct amdgpu_gpu_info){ .family_id = FAMILY_AI,
					  .gpu_counter_freq = COUNTER_KILOHERTZ };
	return 0;
}
