/* gpus.c - call CUDA and HSA directly.  No header of theirs is needed to build this. */
#include "omp/gpus.h"

#include "base/compiler.h"

#include <dlfcn.h>

#define FUNCTIONS(X)                   \
	X(CUDA, cuPointerGetAttribute) \
	X(CUDA, cuCtxGetCurrent)       \
	X(CUDA, cuCtxSetCurrent)       \
	X(HSA, hsa_agent_get_info)     \
	X(HSA, hsa_iterate_agents)     \
	X(HSA, hsa_system_get_info)    \
	X(HSA, hsa_amd_pointer_info)   \
	X(HSA, hsa_amd_svm_attributes_set)

#define AS_FIELD(driver, name) _Atomic(void *)(name);
static struct {
	FUNCTIONS(AS_FIELD)
} found;

enum driver { CUDA, HSA, DRIVERS };

/* A driver that has been found stays loaded. */
void pin_omp_find_drivers(void)
{
	void *libraries[DRIVERS] = { [CUDA] = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD),
				     [HSA] = dlopen("libhsa-runtime64.so.1",
						    RTLD_LAZY | RTLD_NOLOAD) };

#define LOOK_UP(driver, name)  \
	if (libraries[driver]) \
		atomic_store(&found.name, dlsym(libraries[driver], #name));
	FUNCTIONS(LOOK_UP)
	(void)dlerror();
}

/* Gives the call's status, or -1 if there is no such function. */
#define CALL(name, parameters, ...)                                   \
	({                                                            \
		int(*function) parameters = atomic_load(&found.name); \
		function ? function(__VA_ARGS__) : -1;                \
	})

bool pin_omp_has_cuda(void)
{
	return atomic_load(&found.cuCtxGetCurrent);
}

bool pin_omp_has_hsa(void)
{
	return atomic_load(&found.hsa_iterate_agents);
}

static int cuda_attribute(const void *address, int attribute)
{
	int value;

	return CALL(cuPointerGetAttribute, (void *, int, const void *), &value, attribute,
		    address) == 0
		       ? value
		       : -1;
}

int pin_omp_cuda_ordinal_of(const void *address)
{
	enum { MEMORY_TYPE = 2, DEVICE_ORDINAL = 9, DEVICE_MEMORY = 2 };

	return cuda_attribute(address, MEMORY_TYPE) == DEVICE_MEMORY
		       ? cuda_attribute(address, DEVICE_ORDINAL)
		       : -1;
}

void *pin_omp_cuda_context(void)
{
	void *context;

	return CALL(cuCtxGetCurrent, (void **), &context) == 0 ? context : NULL;
}

void pin_omp_cuda_restore_context(void *context)
{
	if (pin_omp_cuda_context() != context)
		(void)CALL(cuCtxSetCurrent, (void *), context);
}

struct agent_search {
	uint64_t agent;
	int gpus_before;
	bool is_found;
};

static int visit_agent(uint64_t agent, void *arg)
{
	enum { DEVICE_TYPE = 17, GPU = 1 };
	struct agent_search *search = arg;
	int type;

	if (search->is_found ||
	    CALL(hsa_agent_get_info, (uint64_t, int, void *), agent, DEVICE_TYPE, &type) ||
	    type != GPU)
		return 0;
	search->is_found = agent == search->agent;
	search->gpus_before += !search->is_found;
	return 0;
}

int pin_omp_hsa_ordinal_of(const void *address)
{
	enum { ALLOCATION = 1 };
	struct {
		uint32_t size;
		int type;
		void *agent_base;
		void *host_base;
		size_t bytes;
		void *user_data;
		uint64_t agent;
	} info = { .size = sizeof(info) };

	if (CALL(hsa_amd_pointer_info, (const void *, void *, void *, void *, void *), address,
		 &info, NULL, NULL, NULL) != 0 ||
	    info.type != ALLOCATION)
		return -1;
	struct agent_search search = { .agent = info.agent };

	(void)CALL(hsa_iterate_agents, (__typeof__(&visit_agent), void *), visit_agent, &search);
	return search.is_found ? search.gpus_before : -1;
}

void pin_omp_hsa_make_coherent(void *base, size_t size)
{
	enum { SVM_SUPPORTED = 0x201, GLOBAL_FLAG = 0, FINE_GRAINED = 0 };
	uint64_t attribute[] = { GLOBAL_FLAG, FINE_GRAINED };
	bool has_svm = false;

	if (CALL(hsa_system_get_info, (int, void *), SVM_SUPPORTED, &has_svm) == 0 && has_svm)
		(void)CALL(hsa_amd_svm_attributes_set, (void *, size_t, void *, size_t), base, size,
			   attribute, 1);
}
