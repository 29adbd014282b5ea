/* llvm-routines.c - the routines of LLVM's offload library that we replace or watch. */
#include "omp/devices.h"
#include "omp/llvm-table.h"
#include "omp/llvm.h"
#include "omp/request.h"
#include "omp/runtime.h"

/* Each module that has target code calls these from its constructor and at its end. */
void __tgt_register_lib(void *images)
{
	pin_omp_llvm_await_end();
	REAL(__tgt_register_lib)(images);
	pin_omp_llvm_add_module();
	pin_omp_llvm_table_follow();
}

void __tgt_unregister_lib(void *images)
{
	if (pin_omp_llvm_drop_module())
		pin_omp_llvm_table_leave();
	REAL(__tgt_unregister_lib)(images);
	pin_omp_llvm_leave();
}

void *llvm_omp_target_alloc_host(size_t size, int device)
{
	const omp_handle_t handle = OMP_LLVM_TARGET_HOST_MEM_ALLOC;

	if (size == 0 || !pin_omp_llvm_enter())
		return REAL(llvm_omp_target_alloc_host)(size, device);
	void *block = pin_omp_llvm_gpu(device).plugin
			      ? pin_omp_try_host_memory(pin_omp_find(handle), size)
			      : NULL;

	block = block ?: pin_omp_borrow_host_memory(size, 1, handle, device);
	pin_omp_llvm_leave();
	return block;
}

void llvm_omp_target_free_host(void *block, int device)
{
	if (!pin_omp_release(block))
		REAL(llvm_omp_target_free_host)(block, device);
}

/* Before LLVM 16, host memory was freed with this too. */
void omp_target_free(void *block, int device)
{
	if (!pin_omp_has_seen_llvm() || !pin_omp_release(block))
		REAL(omp_target_free)(block, device);
}
