/* llvm.c - find out which GPU a device of LLVM's is, by asking the drivers whose memory it gives.
 *
 * LLVM numbers its devices in the order of the program's images, leaves out those that no image
 * suits, and has no routine that tells. */
#include "omp/llvm.h"

#include "base/time.h"
#include "omp/gpus.h"
#include "omp/runtime.h"

static _Atomic int modules;

/* The modules, and the threads that have entered.  While there are any, we keep one of the
 * library's own references.  LLVM 18 and older have none, and do not end before exit. */
static _Atomic int users;

static atomic_bool has_reference; /* until the call that gives it back has returned */
static atomic_bool has_seen;

/* 0 until it is known.  Threads that race find the same. */
enum { NO_GPU = 1, CUDA, HSA, ORDINAL_SHIFT = 2 };
static _Atomic int identities[PIN_OMP_MOST_DEVICES];

static bool add_user(void)
{
	int count = atomic_load(&users);

	while (count > 0 && !atomic_compare_exchange_weak(&users, &count, count + 1))
		;
	return count > 0;
}

bool pin_omp_llvm_enter(void)
{
	return pin_omp_llvm_has_modules() && add_user();
}

void pin_omp_llvm_leave(void)
{
	if (atomic_fetch_sub(&users, 1) != 1)
		return;
	if (REAL_IF_FOUND(__tgt_rtl_deinit))
		REAL(__tgt_rtl_deinit)();
	atomic_store(&has_reference, false);
}

/* The wait has a limit because our caller has the loader's lock, which a user may need. */
void pin_omp_llvm_await_end(void)
{
	uint64_t deadline = pin_now() + PIN_WAIT_FOR_START;

	for (uint64_t pause = 0;
	     !pin_omp_llvm_has_modules() && atomic_load(&has_reference) && pin_now() < deadline;) {
		pause = pin_next_pause(pause, PIN_PAUSE_FOR_DRIVER);
		nanosleep(&(struct timespec){ .tv_nsec = (long)pause }, NULL);
	}
}

/* The loader runs one constructor at a time, so no other thread makes the first user.  A library
 * that has started again may number its devices anew. */
void pin_omp_llvm_add_module(void)
{
	pin_omp_find_drivers();
	if (!add_user()) {
		for (int device = 0; device < PIN_OMP_MOST_DEVICES; device++)
			pin_store(&identities[device], 0);
		if (REAL_IF_FOUND(__tgt_rtl_init))
			REAL(__tgt_rtl_init)();
		atomic_store(&has_reference, true);
		atomic_store(&users, 1);
	}
	atomic_fetch_add(&modules, 1);
	pin_store(&has_seen, true);
}

bool pin_omp_llvm_drop_module(void)
{
	return atomic_fetch_sub(&modules, 1) == 1;
}

bool pin_omp_llvm_has_modules(void)
{
	return atomic_load(&modules) > 0;
}

bool pin_omp_has_seen_llvm(void)
{
	return pin_load(&has_seen);
}

int pin_omp_llvm_device_count(void)
{
	if (!pin_omp_llvm_enter())
		return 0;
	int count = REAL(pin_omp_count_targets)();

	pin_omp_llvm_leave();
	return count;
}

static int identify(int device)
{
	bool may_be_gpu = pin_omp_has_hsa() || pin_omp_has_cuda();
	void *context = pin_omp_cuda_context(); /* LLVM makes its own current, and leaves it so */
	void *byte = may_be_gpu ? REAL(omp_target_alloc)(1, device) : NULL;
	int cuda = byte ? pin_omp_cuda_ordinal_of(byte) : -1;
	int hsa = byte && cuda < 0 ? pin_omp_hsa_ordinal_of(byte) : -1;

	if (byte)
		REAL(omp_target_free)(byte, device);
	pin_omp_cuda_restore_context(context);
	if (cuda >= 0)
		return cuda << ORDINAL_SHIFT | CUDA;
	return hsa >= 0 ? hsa << ORDINAL_SHIFT | HSA : NO_GPU;
}

struct pin_omp_gpu pin_omp_llvm_gpu(int device)
{
	static const char *const plugins[] = { [CUDA] = "cuda", [HSA] = "hsa" };

	if (device < 0 || device >= PIN_OMP_MOST_DEVICES || !pin_omp_llvm_enter())
		return (struct pin_omp_gpu){ 0 };
	if (!pin_load(&identities[device]) && device < REAL(pin_omp_count_targets)())
		pin_store(&identities[device], identify(device));
	int identity = pin_load(&identities[device]);

	pin_omp_llvm_leave();
	return (struct pin_omp_gpu){ plugins[identity % (1 << ORDINAL_SHIFT)],
				     identity >> ORDINAL_SHIFT };
}
