/* observe.c - what the observations of the CUDA driver share. */
#include "tool/selftest/observe.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

const char *yes_or_no(bool is_so)
{
	return is_so ? "yes" : "no";
}

/* Whether it can be read, found without a fault: a driver may keep the range with no rights. */
bool is_mapped(const void *address)
{
	int ends[2];

	if (pipe(ends) != 0)
		give_up("cannot make a pipe");
	bool is_readable = syscall(SYS_write, ends[1], address, 1UL) == 1;

	close(ends[0]);
	close(ends[1]);
	return is_readable;
}

char *host_alloc(size_t size)
{
	void *memory = NULL;

	GPU_CALL(cuMemHostAlloc, &memory, size, PORTABLE_AND_MAPPED);
	return memory;
}

void need_registering(void)
{
	int can_register = 0;

	GPU_CALL(cuDeviceGetAttribute, &can_register, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED,
		 gpu.device);
	if (!can_register)
		skip("the device cannot register memory");
}

char *map_and_register(size_t size)
{
	char *memory = map_private(size);

	need_registering();
	GPU_CALL(cuMemHostRegister_v2, memory, size, PORTABLE_AND_MAPPED);
	return memory;
}

void answer_with_childs_view(volatile char *memory)
{
	enum { HAS_DATA = 10, HAS_OTHER_DATA, HAS_NOTHING };

	*memory = 1;
	pid_t child = fork_child();

	if (child == 0) {
		if (!is_mapped((void *)memory))
			_exit(HAS_NOTHING);
		_exit((*memory)++ == 1 ? HAS_DATA : HAS_OTHER_DATA);
	}
	int status = await_child(child);

	if (WIFSIGNALED(status))
		answer("crash", "the forked child crashed: %s", strsignal(WTERMSIG(status)));
	else if (WEXITSTATUS(status) == HAS_NOTHING)
		answer("absent", "a forked child cannot read it");
	else if (WEXITSTATUS(status) == HAS_OTHER_DATA)
		answer("wiped", "a forked child finds other bytes");
	else if (WEXITSTATUS(status) != HAS_DATA)
		give_up("the forked child ended with status %d", WEXITSTATUS(status));
	else if (*memory == 1)
		answer("copied", "a forked child has a copy of its own");
	else
		answer("shared", "a forked child's write reaches the parent");
}

void answer_with_result(const char *function, CUresult result)
{
	answer(result == CUDA_SUCCESS ? "accepted" : "refused", "%s gave %s (%d)", function,
	       gpu_error_name(result), result);
}
