/* svm.c - ranges of shared virtual memory, which a GPU reaches at the host's addresses.
 *
 * Invariant: they never overlap.  As in the kernel, a call splits those that it covers in part. */
#include "driver.h"

#include <unistd.h>

static void split_at(uint64_t address)
{
	struct range *range = find_range(SVM, address, 1);

	if (!range || range->host == address)
		return;
	struct range rest = *range;

	range->size = address - range->host;
	rest.host = rest.gpu_address = address;
	rest.size -= range->size;
	add_range(rest);
}

void forget_svm(uint64_t address, uint64_t size)
{
	split_at(address);
	split_at(address + size);
	for (struct range *range; (range = find_range(SVM, address, size));)
		remove_range(range);
}

bool svm_covers(uint64_t address, uint64_t size, uint32_t gpus)
{
	uint64_t end = address + size;

	do {
		const struct range *range = find_range(SVM, address, 1);

		if (!range || (range->gpus & gpus) != gpus)
			return false;
		address = range->host + range->size;
	} while (address < end);
	return true;
}

/* The bytes from the address to the next range, or to the end. */
static uint64_t gap_at(uint64_t address, uint64_t end)
{
	for (const struct range *range;
	     end > address && (range = find_range(SVM, address, end - address));)
		end = range->host;
	return end > address ? end - address : 0;
}

static uint64_t new_bytes(uint64_t address, uint64_t size)
{
	uint64_t end = address + size;

	for (struct range *range = NULL; (range = next_range(range));) {
		uint64_t from = range->host > address ? range->host : address;
		uint64_t to = range->host + range->size < end ? range->host + range->size : end;

		if (range->kind == SVM && from < to)
			size -= to - from;
	}
	return size;
}

static bool is_in_a_buffer(uint64_t address, uint64_t size)
{
	for (struct range *range = NULL; (range = next_range(range));)
		if (range->kind != SVM && range->gpus &&
		    overlaps(range->gpu_address, range->size, address, size))
			return true;
	return false;
}

static bool grants_access(const struct kfd_ioctl_svm_attribute *attribute)
{
	return attribute->type == KFD_IOCTL_SVM_ATTR_ACCESS ||
	       attribute->type == KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE;
}

static void apply(struct range *range, const struct kfd_ioctl_svm_attribute *attribute)
{
	int gpu = gpu_with_id(attribute->value);
	bool names_coherence = attribute->value & KFD_IOCTL_SVM_FLAG_COHERENT;

	if (grants_access(attribute) && gpu >= 0)
		range->gpus |= 1U << gpu;
	else if (attribute->type == KFD_IOCTL_SVM_ATTR_NO_ACCESS && gpu >= 0)
		range->gpus &= ~(1U << gpu);
	else if (attribute->type == KFD_IOCTL_SVM_ATTR_SET_FLAGS && names_coherence)
		range->is_coherent = true;
	else if (attribute->type == KFD_IOCTL_SVM_ATTR_CLR_FLAGS && names_coherence)
		range->is_coherent = false;
}

static int set_attributes(const struct kfd_ioctl_svm_args *arguments)
{
	uint64_t address = arguments->start_addr;
	uint64_t end = address + arguments->size;

	if (is_in_a_buffer(address, arguments->size))
		return EADDRINUSE;
	if (!has_room_for(new_bytes(address, arguments->size)))
		return ENOMEM;
	split_at(address);
	split_at(end);
	while (address < end) {
		struct range *range = find_range(SVM, address, 1);

		if (!range)
			range = add_range((struct range){ .kind = SVM,
							  .host = address,
							  .gpu_address = address,
							  .size = gap_at(address, end),
							  .is_coherent = true });
		for (uint32_t i = 0; i < arguments->nattr; i++)
			apply(range, &arguments->attrs[i]);
		address += range->size;
	}
	return 0;
}

int handle_svm(struct kfd_ioctl_svm_args *arguments)
{
	uint64_t page_mask = (uint64_t)sysconf(_SC_PAGESIZE) - 1;

	if (!settings()->has_svm)
		return EPERM;
	if (arguments->op != KFD_IOCTL_SVM_OP_SET_ATTR || !arguments->nattr || !arguments->size ||
	    ((arguments->start_addr | arguments->size) & page_mask))
		return EINVAL;
	int error = enter_call(grants_access(&arguments->attrs[0]) ? KFD_MAP : KFD_REGISTER);

	if (error)
		return error;
	if (!are_pages_mapped(arguments->start_addr, arguments->size))
		return EFAULT;
	lock_driver();
	error = set_attributes(arguments);
	unlock_driver();
	return error;
}
