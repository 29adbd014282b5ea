/* runtimes.c - load the real runtimes, and short forms of ROCr's calls. */
#include "runtimes.h"

#include <limits.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

const struct kfd_control *const kfd = &kfd_control;

/* ROCr leaks a few objects of its own.  This also hides a leak in a callback that it runs, which
 * the suites on the fake still show. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
__attribute__((visibility("default"))) const char *__lsan_default_options(void);

const char *__lsan_default_suppressions(void)
{
	return "leak:libhsa-runtime64.so\nleak:libhsakmt.so\n";
}

const char *__lsan_default_options(void)
{
	return "print_suppressions=0";
}

static void *try_loading(const char *soname)
{
	const char *folder = getenv("TEST_ROCM");
	char path[PATH_MAX];

	if (!folder || !*folder)
		return dlopen(soname, RTLD_NOW);
	snprintf(path, sizeof(path), "%s/%s", folder, soname);
	return dlopen(path, RTLD_NOW);
}

void require_rocm(const char *soname)
{
	int status;
	char why[128];

	/* A runtime that was asked for by name must be there, so its tests fail. */
	if (getenv("TEST_ROCM"))
		return;
	pid_t child = fork();

	if (child == 0)
		_exit(try_loading(soname) ? EXIT_SUCCESS : EXIT_FAILURE);
	if (waitpid(child, &status, 0) != child || !WIFEXITED(status) || WEXITSTATUS(status) == 0)
		return;
	snprintf(why, sizeof(why), "%s is not on the library path, and TEST_ROCM is not set",
		 soname);
	skip_program(why);
}

void *load_rocm(const char *soname)
{
	void *library = try_loading(soname);

	ck_require(library, "%s", dlerror());
	return library;
}

void *rocm_function(const char *soname, const char *name)
{
	void *function = dlsym(load_rocm(soname), name);

	ck_require(function, "%s", dlerror());
	return function;
}

bool is_rocr_6(void)
{
	return dlsym(load_rocm(ROCR_SONAME), "hsa_amd_vmem_map") != NULL;
}

bool locks_by_svm(void)
{
	const char *setting = getenv("KFD_SVM");

	return setting && strcmp(setting, "1") == 0 && is_rocr_6();
}

struct agent_search {
	hsa_device_type_t kind;
	int agents_to_pass;
	hsa_agent_t agent;
};

static hsa_status_t visit_agent(hsa_agent_t agent, void *data)
{
	struct agent_search *search = data;
	hsa_device_type_t kind;

	ck_assert_hsa(HSA(hsa_agent_get_info)(agent, HSA_AGENT_INFO_DEVICE, &kind));
	search->agent = agent;
	return kind == search->kind && search->agents_to_pass-- == 0 ? HSA_STATUS_INFO_BREAK
								     : HSA_STATUS_SUCCESS;
}

static hsa_agent_t find_agent(hsa_device_type_t kind, int index)
{
	struct agent_search search = { .kind = kind, .agents_to_pass = index };

	ck_assert_int_eq(HSA(hsa_iterate_agents)(visit_agent, &search), HSA_STATUS_INFO_BREAK);
	return search.agent;
}

hsa_agent_t gpu_agent(int ordinal)
{
	return find_agent(HSA_DEVICE_TYPE_GPU, ordinal);
}

hsa_agent_t cpu_agent(int node)
{
	return find_agent(HSA_DEVICE_TYPE_CPU, node);
}

struct pool_search {
	uint32_t flags;
	hsa_amd_memory_pool_t pool;
};

static hsa_status_t visit_pool(hsa_amd_memory_pool_t pool, void *data)
{
	struct pool_search *search = data;
	uint32_t flags;

	ck_assert_hsa(HSA(hsa_amd_memory_pool_get_info)(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS,
							&flags));
	search->pool = pool;
	return flags == search->flags ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

char *pool_allocate(hsa_agent_t agent, uint32_t pool_flags, size_t size)
{
	struct pool_search search = { .flags = pool_flags };
	void *memory;

	ck_assert_int_eq(HSA(hsa_amd_agent_iterate_memory_pools)(agent, visit_pool, &search),
			 HSA_STATUS_INFO_BREAK);
	ck_assert_hsa(HSA(hsa_amd_memory_pool_allocate)(search.pool, size, 0, &memory));
	return memory;
}

hsa_signal_t new_signal(hsa_signal_value_t value)
{
	hsa_signal_t signal;

	ck_assert_hsa(HSA(hsa_signal_create)(value, 0, NULL, &signal));
	return signal;
}

void wait_for_signal(hsa_signal_t signal)
{
	while (HSA(hsa_signal_wait_scacquire)(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
					      HSA_WAIT_STATE_BLOCKED) != 0)
		continue;
}

static void *resume_soon(void *unused)
{
	usleep(20 * 1000);
	kfd->stall(false);
	return unused;
}

pthread_t stall_for_a_while(void)
{
	kfd->stall(true);
	return start_thread(resume_soon, NULL);
}

struct kfd_range kfd_range_at(const void *address)
{
	struct kfd_range range;

	ck_assert_msg(kfd->describe(address, &range), "the driver has nothing at %p", address);
	return range;
}
