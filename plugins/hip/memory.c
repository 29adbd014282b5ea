/* memory.c - enter ranges in HIP's table of host memory, and notice when a reset has emptied it.
 *
 * HIP accepts a registration that overlaps another, and then loses track of one.  So we look first.
 */
#include "hip.h"

#include <errno.h>

enum { REGISTER_PORTABLE = 1, REGISTER_MAPPED = 2 };
enum { ATTRIBUTE_BUFFER_ID = 7 };

/* HIP lists a range a second time if the GPUs have it at an address of their own.  When it sees one
 * GPU, a reset frees all that is listed, and so frees that range twice. */
#define ALIAS_DANGER "so a registration would make hipDeviceReset crash"

enum kind { UNKNOWN, PINNED, NOT_HOST };

/* A reset takes every registration or none, so this one tells.  The lock is held over calls to
 * HIP, and by nobody whom HIP could be waiting for. */
static struct pin_mutex witness_lock = PIN_MUTEX_INITIALIZER;
static char witness;
static uint64_t resets PIN_GUARDED_BY(witness_lock);

/* Not by hipPointerGetAttribute(), which can take the contents of unknown memory for a pointer. */
static enum kind kind_of(const void *address)
{
	/* HIP 6 put a type for unknown memory in front. */
	int host_type = hip.version >= 600;
	struct hip_pointer_attributes found = { .type = -1 };

	if (HIP_CALL(hipPointerGetAttributes, (&found, address), "%p -> type %d", address,
		     found.type) != HIP_SUCCESS ||
	    found.type < host_type)
		return UNKNOWN;
	return found.type == host_type ? PINNED : NOT_HOST;
}

static bool get_buffer_id(const void *address, unsigned long long *id)
{
	return HIP_CALL(hipPointerGetAttribute, (id, ATTRIBUTE_BUFFER_ID, (void *)address),
			"BUFFER_ID of %p", address) == HIP_SUCCESS;
}

static bool are_in_one_buffer(const void *one, const void *other)
{
	unsigned long long ids[2] = { 0 };

	return get_buffer_id(one, &ids[0]) && get_buffer_id(other, &ids[1]) && ids[0] == ids[1];
}

static int host_register(void *start, size_t length)
{
	const unsigned int flags = REGISTER_PORTABLE | REGISTER_MAPPED;

	return HIP_CALL(hipHostRegister, (start, length, flags), "%p, %zu bytes, flags %u", start,
			length, flags);
}

static int host_unregister(void *start)
{
	return HIP_TRY(hipHostUnregister, (start), "%p", start);
}

static int find_device_base(struct pin_range *range)
{
	return HIP_TRY(hipHostGetDevicePointer, (&range->device_base, range->base, 0), "%p -> %p",
		       range->base, range->device_base);
}

/* HIP locks the range with ROCr, which could end neither that lock nor another of a different
 * length from the same start.  An allocation reads as locked if a part is, but keeps its address.
 */
static size_t length_of_lock_at(void *start)
{
	hsa_amd_pointer_info_t known = { .size = sizeof(known) };
	bool is_lock = HIP_CALL(hsa_amd_pointer_info, (start, &known, NULL, NULL, NULL), "%p",
				start) == HSA_STATUS_SUCCESS &&
		       known.type == HSA_EXT_POINTER_TYPE_LOCKED && known.agentBaseAddress != start;

	return is_lock && known.hostBaseAddress == start ? known.sizeInBytes : 0;
}

static const char *last_byte(const struct pin_range *range)
{
	return (char *)range->base + range->length - 1;
}

static int refuse_overlap(const struct pin_range *range)
{
	return hip.host->fail(EEXIST, "%zu bytes at %p overlap memory that HIP or HSA has pinned",
			      range->length, range->base);
}

static int register_afresh(struct pin_range *range)
{
	size_t length = length_of_lock_at(range->base) ?: range->length;

	if (length < range->length)
		return refuse_overlap(range);
	int status = host_register(range->base, length);

	/* That is also its answer when the kernel driver has no memory. */
	if (status == HIP_ERROR_INVALID_VALUE)
		return hip_fail(range->flags & PIN_RANGE_READ_ONLY ? ENOTSUP : ENOMEM,
				"hipHostRegister", status);
	if (status != HIP_SUCCESS)
		return hip_check("hipHostRegister", status);
	/* A registration that lies inside the range shows only now, by hiding what follows it. */
	int error = kind_of(last_byte(range)) == PINNED ? find_device_base(range)
							: refuse_overlap(range);

	if (!error && range->device_base != range->base && hip.resets_crash_on_aliases)
		error = hip.host->fail(ENOTSUP, "the GPU has it at another address, " ALIAS_DANGER);
	if (error)
		host_unregister(range->base);
	return error;
}

/* What HIP does not take for the host's is the program's allocation from an HSA pool, which the
 * GPUs reach as it is. */
static int register_or_borrow(struct pin_range *range)
{
	const char *last = last_byte(range);
	enum kind kind = kind_of(range->base);

	if (kind != kind_of(last))
		return refuse_overlap(range);
	if (kind == UNKNOWN)
		return register_afresh(range);
	if ((range->flags & PIN_RANGE_PASSIVE) || !are_in_one_buffer(range->base, last))
		return refuse_overlap(range);
	range->flags |= PIN_RANGE_BORROWED;
	return find_device_base(range);
}

bool hip_may_register(void)
{
	void *address = &witness;

	if (!hip.resets_crash_on_aliases ||
	    HIP_CALL(hsa_amd_memory_lock, (&witness, sizeof(witness), NULL, 0, &address),
		     "%p -> %p", (void *)&witness, address) != HSA_STATUS_SUCCESS)
		return true;
	(void)HIP_CALL(hsa_amd_memory_unlock, (&witness), "%p", (void *)&witness);
	if (address != &witness)
		hip.host->warn(
			"HIP's copies stay pageable: it sees one GPU, which lacks shared virtual "
			"memory, " ALIAS_DANGER "; let it see a second GPU, or use a "
			"kernel and a ROCr that have shared virtual memory");
	return address == &witness;
}

/* In a visit.  Whenever there is no witness, there may have been a reset. */
static uint64_t consult_witness(void)
{
	pin_mutex_lock(&witness_lock);
	if (kind_of(&witness) != PINNED) {
		resets++;
		host_register(&witness, sizeof(witness));
	}
	uint64_t count = resets;

	pin_mutex_unlock(&witness_lock);
	return count;
}

uint64_t hip_count_resets(void *user_data)
{
	struct hip_visit visit;

	(void)user_data;
	if (!hip.registers || !hip_enter(&visit))
		return 0;
	uint64_t count = consult_witness();

	hip_leave(&visit);
	return count;
}

int hip_register(void *user_data, struct pin_range *range)
{
	struct hip_visit visit;

	(void)user_data;
	if (!hip_enter(&visit))
		return hip_fail_at_exit();
	int error = register_or_borrow(range);

	hip_leave(&visit);
	return error;
}

/* HIP can abort if it is asked to end a registration that a reset has taken. */
static int unregister_if_there(void *start)
{
	struct hip_visit visit;

	if (!hip_enter(&visit))
		return hip_fail_at_exit();
	int error = kind_of(start) == PINNED ? host_unregister(start) : 0;

	hip_leave(&visit);
	return error;
}

int hip_unregister(void *user_data, struct pin_range *range)
{
	(void)user_data;
	if (range->flags & (PIN_RANGE_BORROWED | PIN_RANGE_LOST))
		return 0;
	int error = unregister_if_there(range->base);

	/* A stream keeps the lock of its last copy until it gets more work. */
	if (!error && (range->flags & PIN_RANGE_LAST) && length_of_lock_at(range->base))
		return hip.host->fail(EBUSY, "a HIP stream still has a lock at %p", range->base);
	return error;
}

int hip_is_lost(void *user_data, const struct pin_range *range)
{
	struct hip_visit visit;

	(void)user_data;
	if (!hip_enter(&visit))
		return false;
	bool is_lost = kind_of(range->base) == UNKNOWN;

	hip_leave(&visit);
	return is_lost;
}

void hip_drop_witness(void *user_data)
{
	(void)user_data;
	unregister_if_there(&witness);
}
