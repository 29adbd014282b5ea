/* buffers.c - userptrs, which are the process's own pages, and buffers that the driver owns.
 *
 * The stand-in's own mappings bypass libc, where its munmap() would take the lock again. */
#include "driver.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { POPULATE_WRITE = 23 }; /* madvise() has it since Linux 5.14 */

static uint64_t next_offset = BUFFERS_OFFSET;

static uint64_t page_mask(void)
{
	return (uint64_t)sysconf(_SC_PAGESIZE) - 1;
}

bool are_pages_mapped(uint64_t address, uint64_t size)
{
	return syscall(SYS_msync, address, size, MS_ASYNC) == 0;
}

/* Lets the kernel try an atomic OR with 0 there, which changes nothing. */
static bool is_writable(uint64_t address)
{
	uint32_t unused = 0;

	return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
		       FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

/* The driver faults a userptr's pages in for writing, whatever the GPU will do with them. */
static bool can_take_pages(uint64_t address, uint64_t size)
{
	if (syscall(SYS_madvise, address, size, POPULATE_WRITE) == 0)
		return true;
	/* A kernel that cannot even do it for our own data lacks the advice, as gVisor does. */
	if (syscall(SYS_madvise, (uintptr_t)&next_offset & ~page_mask(), 1, POPULATE_WRITE) == 0)
		return false;
	return are_pages_mapped(address, size) && is_writable(address);
}

static int add_buffer(struct range buffer, __u64 *handle)
{
	/* The runtime has just reserved these addresses, so any SVM range there is stale. */
	forget_svm(buffer.gpu_address, buffer.size);
	if (buffer.kind == USERPTR && find_range(SVM, buffer.host, buffer.size))
		return EADDRINUSE;
	if (buffer.kind == USERPTR && !has_room_for(buffer.size))
		return ENOMEM;
	if (buffer.kind == DRIVER_OWNED) {
		long view = syscall(SYS_mmap, NULL, buffer.size, PROT_READ | PROT_WRITE, MAP_SHARED,
				    driver_file(), next_offset);

		if (view == -1)
			return ENOMEM;
		buffer.host = (uint64_t)view;
		buffer.file_offset = next_offset;
		next_offset += buffer.size;
	}
	*handle = handle_of(add_range(buffer));
	return 0;
}

int allocate_buffer(struct kfd_ioctl_alloc_memory_of_gpu_args *arguments)
{
	bool is_userptr = arguments->flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR;
	struct range buffer = {
		.kind = is_userptr ? USERPTR : DRIVER_OWNED,
		.host = arguments->mmap_offset,
		.gpu_address = arguments->va_addr,
		.size = (arguments->size + page_mask()) & ~page_mask(),
		.is_coherent = arguments->flags & KFD_IOC_ALLOC_MEM_FLAGS_COHERENT,
		.is_uncached = arguments->flags & KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED,
	};
	int error = is_userptr ? enter_call(KFD_REGISTER) : 0;

	if (error)
		return error;
	if (buffer.size == 0 || gpu_with_id(arguments->gpu_id) < 0)
		return EINVAL;
	if (is_userptr && !can_take_pages(buffer.host, buffer.size))
		return EFAULT;
	lock_driver();
	if (!is_userptr)
		arguments->mmap_offset = next_offset;
	error = add_buffer(buffer, &arguments->handle);
	unlock_driver();
	return error;
}

static int enter_if_userptr(uint64_t handle, enum kfd_call call)
{
	lock_driver();
	const struct range *buffer = range_with_handle(handle);
	bool is_userptr = buffer && buffer->kind == USERPTR;

	unlock_driver();
	return is_userptr ? enter_call(call) : 0;
}

static int remove_buffer(struct range *buffer)
{
	if (!buffer)
		return EINVAL;
	if (buffer->gpus)
		return EBUSY;
	if (buffer->kind == DRIVER_OWNED) {
		syscall(SYS_munmap, buffer->host, buffer->size);
		fallocate(driver_file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  (off_t)buffer->file_offset, (off_t)buffer->size);
	}
	remove_range(buffer);
	return 0;
}

int free_buffer(const struct kfd_ioctl_free_memory_of_gpu_args *arguments)
{
	int error = enter_if_userptr(arguments->handle, KFD_RELEASE);

	if (error)
		return error;
	lock_driver();
	error = remove_buffer(range_with_handle(arguments->handle));
	unlock_driver();
	return error;
}

/* Unmapping has arguments of the same layout. */
int map_buffer(struct kfd_ioctl_map_memory_to_gpu_args *arguments, bool is_mapping)
{
	const uint32_t *ids = as_pointer(arguments->device_ids_array_ptr);
	uint32_t gpus = 0;
	int error = enter_if_userptr(arguments->handle, is_mapping ? KFD_MAP : KFD_UNMAP);

	if (error)
		return error;
	for (uint32_t i = 0; i < arguments->n_devices; i++) {
		int gpu = gpu_with_id(ids[i]);

		if (gpu < 0)
			return EINVAL;
		gpus |= 1U << gpu;
	}
	lock_driver();
	struct range *buffer = range_with_handle(arguments->handle);

	if (buffer) {
		buffer->gpus = is_mapping ? buffer->gpus | gpus : buffer->gpus & ~gpus;
		arguments->n_success = arguments->n_devices;
	}
	unlock_driver();
	return buffer ? 0 : EINVAL;
}

void before_munmap(uint64_t address, uint64_t size)
{
	size = (size + page_mask()) & ~page_mask();
	if (size == 0 || (address & page_mask()))
		return;
	lock_driver();
	const struct range *userptr = find_range(USERPTR, address, size);

	if (userptr && !settings()->allows_munmap)
		violation("munmap of %" PRIu64 " bytes at %#" PRIx64
			  ", while a userptr has %" PRIu64 " bytes at %#" PRIx64,
			  size, address, userptr->size, userptr->host);
	forget_svm(address, size);
	unlock_driver();
}
