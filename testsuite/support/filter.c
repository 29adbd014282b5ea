/* filter.c - seccomp filters that a test puts on its own process. */
#include "filter.h"

#include "support/helpers.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long *trapped_call; /* shared with the child */

static bool install(struct sock_filter *code, unsigned short length)
{
	return prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
	       prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER,
		     &(struct sock_fprog){ length, code }, 0L, 0L) == 0;
}

static bool install_filter(long number, uint32_t verdict, uint32_t other_verdict)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, verdict),
		BPF_STMT(BPF_RET | BPF_K, other_verdict),
	};

	return install(code, COUNT_OF(code));
}

bool can_filter_calls(const char *what)
{
	int status = -1;
	pid_t child = fork();

	if (child == 0)
		_exit(!install_filter(SYS_getpid, SECCOMP_RET_ALLOW, SECCOMP_RET_ALLOW));
	if (child > 0)
		waitpid(child, &status, 0);
	return runs_if(status == 0, what, "seccomp filters");
}

void refuse_call(long number, int error)
{
	ck_assert(install_filter(number, SECCOMP_RET_ERRNO | (uint32_t)error, SECCOMP_RET_ALLOW));
}

void refuse_to_make_writable(int error)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_WRITE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (uint32_t)error),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	ck_assert(install(code, COUNT_OF(code)));
}

static void note_call(int signal_number, siginfo_t *info, void *context)
{
	(void)signal_number;
	(void)context;
	*trapped_call = info->si_syscall;
	_Exit(0);
}

long first_call_made_by(void (*prepare)(void), void (*work)(void))
{
	struct sigaction action = { .sa_sigaction = note_call, .sa_flags = SA_SIGINFO };
	long *shared = map_shared(sizeof(*shared));

	trapped_call = shared;
	*trapped_call = -1;
	pid_t child = fork();

	if (child == 0) {
		prepare();
		ck_assert_int_eq(sigaction(SIGSYS, &action, NULL), 0);
		ck_require(install_filter(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP),
			   "seccomp: error %d", errno);
		work();
		_Exit(0); /* a coverage build turns _exit into exit, which makes calls */
	}
	assert_clean_exit(child);
	long number = *trapped_call;

	munmap(shared, sizeof(*shared));
	return number;
}
