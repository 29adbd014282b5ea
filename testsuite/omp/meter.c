/* meter.c - read the counters of whichever driver is there. */
#include "meter.h"

#include "fakes/cuda-control.h"
#include "fakes/kfd/kfd.h"

static struct {
	const char *start;
	size_t size;
} buffers[METER_SLOTS];

static long direct_copies;
static struct reading at_start;

void note_buffer(int slot, const void *buffer, size_t size)
{
	__atomic_store_n(&buffers[slot].size, 0, __ATOMIC_SEQ_CST);
	__atomic_store_n(&buffers[slot].start, buffer, __ATOMIC_SEQ_CST);
	__atomic_store_n(&buffers[slot].size, size, __ATOMIC_SEQ_CST);
}

static bool is_in_a_buffer(const void *address)
{
	for (int slot = 0; slot < METER_SLOTS; slot++)
		if ((uintptr_t)address -
			    (uintptr_t)__atomic_load_n(&buffers[slot].start, __ATOMIC_SEQ_CST) <
		    __atomic_load_n(&buffers[slot].size, __ATOMIC_SEQ_CST))
			return true;
	return false;
}

static void watch(const void *to, const void *from)
{
	__atomic_fetch_add(&direct_copies, is_in_a_buffer(to) || is_in_a_buffer(from),
			   __ATOMIC_SEQ_CST);
}

struct reading read_meter(void)
{
	static const char *const pinning[] = { "cuMemHostRegister_v2", "cuMemHostAlloc",
					       "cuMemAllocHost", "cuMemAllocHost_v2" };
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	struct reading now = { -at_start.locks, __atomic_load_n(&direct_copies, __ATOMIC_SEQ_CST) -
							at_start.direct };

	if (kfd_find())
		now.locks += (long)kfd_find()->calls(KFD_REGISTER);
	if (!library)
		return now;
	const struct fake_control *fake = dlsym(library, "fake_control");
	const struct fake_cuda_control *cuda = dlsym(library, "fake_cuda_control");

	for (size_t i = 0; i < sizeof(pinning) / sizeof(pinning[0]); i++)
		now.locks += (long)fake->calls(pinning[i]);
	now.direct += cuda->copies(true);
	return now;
}

void start_meter(void)
{
	if (kfd_find())
		kfd_find()->watch_copies(watch);
	at_start = (struct reading){ 0 };
	at_start = read_meter();
}

omp_allocator_handle_t new_pinned(int key, omp_uintptr_t value)
{
	omp_alloctrait_t traits[] = { { omp_atk_pinned, omp_atv_true },
				      { (omp_alloctrait_key_t)key, value } };

	return omp_init_allocator(omp_default_mem_space, key ? 2 : 1, traits);
}

void upload(char *block, size_t size, int device, int times)
{
	void *there = omp_target_alloc(size, device);

	while (times-- > 0)
		REQUIRE(omp_target_memcpy(there, block, size, 0, 0, device,
					  omp_get_initial_device()) == 0);
	omp_target_free(there, device);
}

void warm_up(void)
{
	static char buffer[2 << 20];

	for (int device = 0; device < omp_get_num_devices(); device++) {
		upload(buffer, sizeof(buffer), device, 1);
		upload(buffer, 4096, device, 1);
	}
	start_meter();
}
