/* ioctl.c - hand each ioctl to its handler, and answer those that need no state.
 *
 * Only the number counts, as the sizes of the arguments differ between versions. */
#include "driver.h"

#define NUMBER(name) _IOC_NR(AMDKFD_IOC_##name)

static int get_version(struct kfd_ioctl_get_version_args *arguments)
{
	*arguments = (struct kfd_ioctl_get_version_args){ 1, 11 };
	return 0;
}

static int get_apertures(struct kfd_ioctl_get_process_apertures_new_args *arguments)
{
	struct kfd_process_device_apertures *list =
		as_pointer(arguments->kfd_process_device_apertures_ptr);
	uint32_t gpus = (uint32_t)settings()->gpus;

	for (uint32_t gpu = 0; gpu < gpus && gpu < arguments->num_of_nodes; gpu++)
		list[gpu] = (struct kfd_process_device_apertures){
			.lds_base = 1ULL << 48,
			.lds_limit = (1ULL << 48) + UINT32_MAX,
			.scratch_base = 2ULL << 48,
			.scratch_limit = (2ULL << 48) + UINT32_MAX,
			.gpuvm_base = 1ULL << 24,
			.gpuvm_limit = (1ULL << 47) - 1,
			.gpu_id = FIRST_GPU_ID + gpu,
		};
	arguments->num_of_nodes = gpus;
	return 0;
}

static int get_clocks(struct kfd_ioctl_get_clock_counters_args *arguments)
{
	arguments->system_clock_counter = nanoseconds();
	arguments->gpu_clock_counter = arguments->system_clock_counter;
	arguments->cpu_clock_counter = arguments->system_clock_counter;
	arguments->system_clock_freq = 1000000000;
	return 0;
}

static int get_tile_config(struct kfd_ioctl_get_tile_config_args *arguments)
{
	*arguments = (struct kfd_ioctl_get_tile_config_args){ .gpu_id = arguments->gpu_id };
	return 0;
}

/* The GPUs cannot retry a fault.  A negative mode asks for the present one. */
static int set_xnack_mode(struct kfd_ioctl_set_xnack_mode_args *arguments)
{
	if (arguments->xnack_enabled > 0)
		return EPERM;
	arguments->xnack_enabled = 0;
	return 0;
}

static int get_available_memory(struct kfd_ioctl_get_available_memory_args *arguments)
{
	arguments->available = (uint64_t)8 << 30;
	return 0;
}

int handle_ioctl(unsigned long request, void *arguments)
{
	switch (_IOC_NR(request)) {
	case NUMBER(GET_VERSION):
		return get_version(arguments);
	case NUMBER(GET_PROCESS_APERTURES_NEW):
		return get_apertures(arguments);
	case NUMBER(GET_CLOCK_COUNTERS):
		return get_clocks(arguments);
	case NUMBER(GET_TILE_CONFIG):
		return get_tile_config(arguments);
	case NUMBER(SET_XNACK_MODE):
		return set_xnack_mode(arguments);
	case NUMBER(AVAILABLE_MEMORY):
		return get_available_memory(arguments);
	case NUMBER(ALLOC_MEMORY_OF_GPU):
		return allocate_buffer(arguments);
	case NUMBER(FREE_MEMORY_OF_GPU):
		return free_buffer(arguments);
	case NUMBER(MAP_MEMORY_TO_GPU):
		return map_buffer(arguments, true);
	case NUMBER(UNMAP_MEMORY_FROM_GPU):
		return map_buffer(arguments, false);
	case NUMBER(SVM):
		return handle_svm(arguments);
	case NUMBER(CREATE_EVENT):
		return create_event(arguments);
	case NUMBER(DESTROY_EVENT):
	case NUMBER(SET_EVENT):
	case NUMBER(RESET_EVENT):
		return change_event(_IOC_NR(request), *(uint32_t *)arguments);
	case NUMBER(WAIT_EVENTS):
		return wait_for_events(arguments);
	case NUMBER(CREATE_QUEUE):
		return create_queue(arguments);
	case NUMBER(DESTROY_QUEUE):
		return destroy_queue(*(uint32_t *)arguments);
	case NUMBER(ACQUIRE_VM):
	case NUMBER(SET_MEMORY_POLICY):
	case NUMBER(SET_SCRATCH_BACKING_VA):
	case NUMBER(SET_TRAP_HANDLER):
	case NUMBER(SET_CU_MASK):
	case NUMBER(UPDATE_QUEUE):
		return 0;
	default:
		return EINVAL;
	}
}
