/* offload.c - watch the routines by which a program chooses, starts and ends its devices. */
#include "omp/devices.h"
#include "omp/llvm-table.h"
#include "omp/runtime.h"

void GOMP_target_ext(int device, void (*code)(void *), size_t count, void **addresses,
		     size_t *sizes, unsigned short *kinds, unsigned int flags, void **depend,
		     void **arguments)
{
	pin_omp_note_used(device);
	REAL(GOMP_target_ext)
	(device, code, count, addresses, sizes, kinds, flags, depend, arguments);
}

void GOMP_target_data_ext(int device, size_t count, void **addresses, size_t *sizes,
			  unsigned short *kinds)
{
	pin_omp_note_used(device);
	REAL(GOMP_target_data_ext)(device, count, addresses, sizes, kinds);
}

void GOMP_target_enter_exit_data(int device, size_t count, void **addresses, size_t *sizes,
				 unsigned short *kinds, unsigned int flags, void **depend)
{
	pin_omp_note_used(device);
	REAL(GOMP_target_enter_exit_data)(device, count, addresses, sizes, kinds, flags, depend);
}

/* Here -1 is the host. */
void *omp_target_alloc(size_t size, int device)
{
	if (device >= 0)
		pin_omp_note_used(device);
	return REAL(omp_target_alloc)(size, device);
}

int omp_target_is_present(const void *address, int device)
{
	if (device >= 0 && address)
		pin_omp_note_used(device);
	return REAL(omp_target_is_present)(address, device);
}

/* It holds for one thread, and another that allocates would start a device that nobody uses. */
void omp_set_default_device(int device)
{
	REAL(omp_set_default_device)(device);
	pin_omp_note_chosen(device);
}

/* The Fortran forms pass values to libomp and references to libgomp, so they go on unread. */
void omp_set_default_device_(uintptr_t device)
{
	REAL(omp_set_default_device_)(device);
	pin_omp_note_chosen(REAL(omp_get_default_device)());
}

void omp_set_default_device_8_(uintptr_t device)
{
	REAL(omp_set_default_device_8_)(device);
	pin_omp_note_chosen(REAL(omp_get_default_device)());
}

/* libomp pauses a device only if the offload library has this function, which LLVM 19's lacks. */
static bool before_pause(bool is_hard)
{
	if (is_hard && pin_omp_is_defined("tgt_pause_resource"))
		pin_omp_llvm_table_leave();
	return is_hard;
}

/* Only a hard pause may end a context, and libgomp's does not as yet. */
static int after_pause(bool is_hard, int result)
{
	if (is_hard)
		pin_omp_note_shutdown(pin_omp_runtime_is_llvm());
	return result;
}

static bool is_hard_in_fortran(uintptr_t kind)
{
	return (pin_omp_runtime_is_llvm() ? (int)kind : *(const int *)kind) == OMP_PAUSE_HARD;
}

int omp_pause_resource(int kind, int device)
{
	bool is_hard = before_pause(kind == OMP_PAUSE_HARD);

	return after_pause(is_hard, REAL(omp_pause_resource)(kind, device));
}

int omp_pause_resource_(uintptr_t kind, uintptr_t device)
{
	bool is_hard = before_pause(is_hard_in_fortran(kind));

	return after_pause(is_hard, REAL(omp_pause_resource_)(kind, device));
}

int omp_pause_resource_all(int kind)
{
	bool is_hard = before_pause(kind == OMP_PAUSE_HARD);

	return after_pause(is_hard, REAL(omp_pause_resource_all)(kind));
}

int omp_pause_resource_all_(uintptr_t kind)
{
	bool is_hard = before_pause(is_hard_in_fortran(kind));

	return after_pause(is_hard, REAL(omp_pause_resource_all_)(kind));
}

/* libgomp calls it fatal if the device is running already. */
void acc_init(int type)
{
	if (type != ACC_DEVICE_HOST && pin_omp_have_we_started_one())
		REAL(acc_set_device_type)(type);
	else
		REAL(acc_init)(type);
	if (type != ACC_DEVICE_HOST)
		pin_omp_note_openacc();
}

void acc_set_device_num(int ordinal, int type)
{
	REAL(acc_set_device_num)(ordinal, type);
	pin_omp_note_openacc();
}

void acc_set_device_type(int type)
{
	REAL(acc_set_device_type)(type);
	pin_omp_note_openacc();
}

void acc_shutdown(int type)
{
	REAL(acc_shutdown)(type);
	pin_omp_note_shutdown(true);
}
