/* host-memory.c - check our blocks' addresses, and keep the sizes of LLVM's, which it does not. */
#include "omp/host-memory.h"

#include "base/mutex.h"
#include "omp/llvm.h"
#include "omp/runtime.h"

#include <search.h>
#include <stdlib.h>

_Atomic size_t pin_omp_borrowed_count;

static struct pin_mutex mutex = PIN_MUTEX_INITIALIZER;
static void *borrowed PIN_GUARDED_BY(mutex); /* a tree of tsearch */

bool pin_omp_enter_for_gpus(void)
{
	if (!pin_omp_llvm_enter())
		return false;
	for (int device = pin_omp_llvm_device_count() - 1; device >= 0; device--)
		if (pin_omp_llvm_gpu(device).plugin)
			return true;
	pin_omp_llvm_leave();
	return false;
}

bool pin_omp_has_host_address(const void *block)
{
	const char *checked = NULL;

	for (int device = pin_omp_llvm_device_count() - 1; device >= 0; device--) {
		const char *plugin = pin_omp_llvm_gpu(device).plugin;

		if (plugin && plugin != checked && pin_device_pointer(block, plugin) != block)
			return false;
		checked = plugin;
	}
	return true;
}

static int compare(const void *one, const void *other)
{
	uintptr_t first = (uintptr_t)((const struct pin_omp_borrowed *)one)->block;
	uintptr_t second = (uintptr_t)((const struct pin_omp_borrowed *)other)->block;

	return (first > second) - (first < second);
}

static bool enter(struct pin_omp_borrowed *record)
{
	PIN_MUTEX_GUARD(&mutex);
	if (!tsearch(record, &borrowed, compare))
		return false;
	pin_add(&pin_omp_borrowed_count, 1);
	return true;
}

void *pin_omp_borrow_host_memory(size_t size, size_t alignment, omp_handle_t handle, int device)
{
	size_t padding = alignment > PIN_OMP_HOST_ALIGNMENT ? alignment : 0;
	struct pin_omp_borrowed *record = size <= PTRDIFF_MAX / 2 && padding <= PTRDIFF_MAX / 2
						  ? malloc(sizeof(*record))
						  : NULL;

	if (!record)
		return NULL;
	/* A device that is no GPU gives malloc's alignment. */
	padding = pin_omp_llvm_gpu(device).plugin ? padding : alignment;
	void *base = REAL(llvm_omp_target_alloc_host)(size + padding, device);

	*record = (struct pin_omp_borrowed){ pin_align_up(base, alignment), size, handle, base,
					     device };
	if (base && enter(record))
		return record->block;
	if (base)
		REAL(llvm_omp_target_free_host)(base, device);
	free(record);
	return NULL;
}

static bool look_up(void *block, struct pin_omp_borrowed *copy, bool removes)
{
	if (pin_load(&pin_omp_borrowed_count) == 0)
		return false;
	PIN_MUTEX_GUARD(&mutex);
	struct pin_omp_borrowed **node =
		tfind(&(struct pin_omp_borrowed){ .block = block }, &borrowed, compare);
	struct pin_omp_borrowed *record = node ? *node : NULL;

	if (!record)
		return false;
	*copy = *record;
	if (removes) {
		tdelete(record, &borrowed, compare);
		free(record);
		pin_sub(&pin_omp_borrowed_count, 1);
	}
	return true;
}

bool pin_omp_find_borrowed(void *block, struct pin_omp_borrowed *copy)
{
	return look_up(block, copy, false);
}

bool pin_omp_free_borrowed(void *block)
{
	struct pin_omp_borrowed record;

	if (!look_up(block, &record, true))
		return false;
	if (pin_omp_llvm_enter()) {
		REAL(llvm_omp_target_free_host)(record.base, record.device);
		pin_omp_llvm_leave();
	}
	return true;
}
