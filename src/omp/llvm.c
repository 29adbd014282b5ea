/* llvm.c - find out which GPU a device of LLVM's is, by asking the drivers whose memory it gives.
 *
 * LLVM numbers its devices in the order of the program's images, leaves out those that no image
 * suits, and has no routine that tells. */
#include "omp/llvm.h"

#include "omp/gpus.h"
#include "omp/runtime.h"

_Atomic int pin_omp_llvm_modules;

static atomic_bool has_seen;

/* 0 until it is known.  Threads that race find the same. */
enum { NO_GPU = 1, CUDA, HSA, ORDINAL_SHIFT = 2 };
static _Atomic int identities[PIN_OMP_MOST_DEVICES];

/* A library that starts again may number its devices anew. */
void pin_omp_llvm_note_module(void)
{
	if (atomic_load(&pin_omp_llvm_modules) == 0)
		for (int device = 0; device < PIN_OMP_MOST_DEVICES; device++)
			pin_store(&identities[device], 0);
	pin_store(&has_seen, true);
}

bool pin_omp_has_seen_llvm(void)
{
	return pin_load(&has_seen);
}

int pin_omp_llvm_device_count(void)
{
	return atomic_load(&pin_omp_llvm_modules) > 0 ? REAL(pin_omp_count_targets)() : 0;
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

	if (device < 0 || device >= PIN_OMP_MOST_DEVICES || device >= pin_omp_llvm_device_count())
		return (struct pin_omp_gpu){ 0 };
	if (!pin_load(&identities[device]))
		pin_store(&identities[device], identify(device));
	int identity = pin_load(&identities[device]);

	return (struct pin_omp_gpu){ plugins[identity % (1 << ORDINAL_SHIFT)],
				     identity >> ORDINAL_SHIFT };
}
