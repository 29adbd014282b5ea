/* stand-in.c - copy pages before a fork, and move the copies into their place in the child.
 *
 * The child runs glibc's code and older handlers before ours, and they may touch those pages: a
 * FILE lies in the heap, and a registered range shares its first and last page with other data.
 * So for the length of the fork a handler of SIGSEGV installs the copies at the first touch. */
#include "base/stand-in.h"

#include "base/file.h"
#include "base/kernel.h"
#include "base/pagesize.h"

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No program gives its own signal stack so odd a size. */
#define SIGNAL_STACK_SIZE (64 * PIN_KIB - 1001)

/* The handler must touch no page that may be missing, and in a static link our variables and the
 * table that leads to libc can share a page with the program's registered data.  So all that it
 * needs is in a mapping of its own, which it finds as the stack that it runs on. */
struct fork_state {
	char signal_stack[SIGNAL_STACK_SIZE];
	long (*syscall)(long number, ...);
	struct pin_stand_in *list;
	long parent;
	bool are_installed;
	struct sigaction programs_action;
	stack_t programs_stack;
	sigset_t programs_mask;
};

/* Never unmapped: another thread of the parent may still be in the handler after the fork. */
static struct fork_state *mapped_state;

typedef uint64_t chunk __attribute__((vector_size(16)));

/* Not memcpy: memory checkers would object to free blocks, and to other threads' writes. */
static __attribute__((no_sanitize("address", "thread"))) void copy_pages(char *to, const char *from,
									 size_t size)
{
	for (size_t i = 0; i < size / sizeof(chunk); i++)
		((chunk *)to)[i] = ((const volatile chunk *)from)[i];
}

PIN_INLINE void move_pages(const struct fork_state *state, char *from, size_t size, char *to)
{
	state->syscall(SYS_mremap, from, size, size, (long)(MREMAP_MAYMOVE | MREMAP_FIXED), to);
}

/* Pages with frames are exchanged for their copy while the fork lasts, so the kernel gives the
 * child the frames as they are then.  Their mapping has three parts. */
enum { WORKING_COPY, FIRST_STATE, ORIGINAL, PARTS };

static char *part(const struct pin_stand_in *stand_in, int index)
{
	return stand_in->copy + (size_t)index * stand_in->size;
}

static size_t mapped_size(const struct pin_stand_in *stand_in)
{
	return stand_in->has_frames ? PARTS * stand_in->size : stand_in->size;
}

static PIN_NOINLINE void swap_out(const struct pin_stand_in *stand_in)
{
	const struct fork_state *state = mapped_state;

	copy_pages(part(stand_in, FIRST_STATE), stand_in->start, stand_in->size);
	copy_pages(part(stand_in, WORKING_COPY), part(stand_in, FIRST_STATE), stand_in->size);
	move_pages(state, stand_in->start, stand_in->size, part(stand_in, ORIGINAL));
	move_pages(state, part(stand_in, WORKING_COPY), stand_in->size, stand_in->start);
}

/* Only what has changed goes back, as a device may have written to the original meanwhile. */
static PIN_NOINLINE __attribute__((no_sanitize("address", "thread"))) void
swap_back(const struct pin_stand_in *stand_in)
{
	for (size_t i = 0; i < stand_in->size; i++)
		if (stand_in->start[i] != part(stand_in, FIRST_STATE)[i])
			part(stand_in, ORIGINAL)[i] = stand_in->start[i];
	move_pages(mapped_state, part(stand_in, ORIGINAL), stand_in->size, stand_in->start);
}

static PIN_NOINLINE void run_below(void (*swap)(const struct pin_stand_in *),
				   const struct pin_stand_in *stand_in)
{
	size_t depth =
		pin_excess((uintptr_t)__builtin_frame_address(0), (uintptr_t)stand_in->start);
	volatile char gap[depth + 1];

	gap[0] = 0;
	swap(stand_in);
	(void)gap[0]; /* so that the call is no jump */
}

static bool read_memory(int memory, char *to, const char *from, size_t size)
{
	if (syscall(SYS_lseek, memory, from, SEEK_SET) == -1)
		return false;
	for (long count; size > 0; to += count, size -= (size_t)count)
		if ((count = syscall(SYS_read, memory, to, size)) <= 0)
			return false;
	return true;
}

/* `memory` is the process's memory as a file.  That shows a page whatever its protection, which
 * another thread may be changing.  A process that has changed its user cannot open it. */
static void copy_part(int memory, const struct pin_stand_in *stand_in, size_t offset, size_t size)
{
	char *to = stand_in->copy + offset;
	const char *from = stand_in->start + offset;

	if (!read_memory(memory, to, from, size) && stand_in->protection & PROT_READ)
		copy_pages(to, from, size);
}

static void make_copy(int memory, struct pin_stand_in *stand_in)
{
	if (pin_sys_map(&stand_in->copy, 0, mapped_size(stand_in), pin_page_size(), 0, 0) != 0)
		stand_in->copy = NULL;
	if (!stand_in->copy || stand_in->has_frames || stand_in->is_wiped)
		return;
	if (stand_in->size >= pin_huge_page_size())
		pin_sys_advise(stand_in->copy, stand_in->size, MADV_HUGEPAGE);
	copy_part(memory, stand_in, 0, stand_in->size);
}

/* Other data may lie in the first and the last page, so those are copied again at the end. */
static void finish_copy(int memory, const struct pin_stand_in *stand_in)
{
	if (stand_in->has_frames) {
		run_below(swap_out, stand_in);
	} else if (stand_in->protection != (PROT_READ | PROT_WRITE)) {
		pin_sys_protect(stand_in->copy, stand_in->size, stand_in->protection);
	} else if (!stand_in->is_wiped) {
		copy_part(memory, stand_in, 0, pin_page_size());
		copy_part(memory, stand_in, stand_in->size - pin_page_size(), pin_page_size());
	}
}

PIN_INLINE void install_copies(struct fork_state *state)
{
	for (const struct pin_stand_in *stand_in = state->list; stand_in; stand_in = stand_in->next)
		if (stand_in->copy && !stand_in->has_frames)
			move_pages(state, stand_in->copy, stand_in->size, stand_in->start);
	state->are_installed = true;
}

/* Any other fault, such as one of the parent's other threads, is the program's. */
static void on_fault(int number, siginfo_t *info, void *context)
{
	const stack_t *stack = &((const ucontext_t *)context)->uc_stack;
	struct fork_state *state =
		stack->ss_size == SIGNAL_STACK_SIZE ? stack->ss_sp : mapped_state;
	const struct sigaction *action = &state->programs_action;

	if (state->syscall(SYS_getpid) != state->parent && !state->are_installed) {
		install_copies(state);
	} else if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
		sigaction(number, action, NULL);
		raise(number);
	} else if (action->sa_flags & SA_SIGINFO) {
		action->sa_sigaction(number, info, context);
	} else {
		action->sa_handler(number);
	}
}

/* No other signal's handler may run while pages are missing or exchanged. */
static void catch_faults(struct fork_state *state)
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	stack_t stack = { .ss_sp = state->signal_stack, .ss_size = SIGNAL_STACK_SIZE };
	sigset_t others;

	sigfillset(&others);
	sigdelset(&others, SIGSEGV);
	pthread_sigmask(SIG_SETMASK, &others, &state->programs_mask);
	sigaltstack(NULL, &state->programs_stack);
	sigaltstack(&stack, NULL);
	sigaction(SIGSEGV, NULL, &state->programs_action);
	action.sa_mask = state->programs_action.sa_mask;
	action.sa_flags |= state->programs_action.sa_flags & SA_NODEFER;
	sigaction(SIGSEGV, &action, NULL);
}

static void stop_catching(const struct fork_state *state)
{
	struct sigaction latest = { 0 };

	sigaction(SIGSEGV, NULL, &latest);
	if (latest.sa_sigaction == on_fault)
		sigaction(SIGSEGV, &state->programs_action, NULL);
	sigaltstack(&state->programs_stack, NULL);
	pthread_sigmask(SIG_SETMASK, &state->programs_mask, NULL);
}

bool pin_stand_ins_prepare(struct pin_stand_in *list)
{
	char *pages = (char *)mapped_state;

	if (!pages && pin_sys_map(&pages, 0, pin_round_up(sizeof(*mapped_state), pin_page_size()),
				  pin_page_size(), 0, 0) != 0)
		return false;
	struct fork_state *state = mapped_state = (struct fork_state *)pages;
	int memory = pin_open("/proc/thread-self/mem", O_RDONLY);

	state->syscall = syscall;
	state->list = list;
	state->parent = getpid();
	state->are_installed = false;
	for (struct pin_stand_in *stand_in = list; stand_in; stand_in = stand_in->next)
		make_copy(memory, stand_in);
	catch_faults(state);
	for (const struct pin_stand_in *stand_in = list; stand_in; stand_in = stand_in->next)
		if (stand_in->copy)
			finish_copy(memory, stand_in);
	pin_close(memory);
	return true;
}

/* Of the three parts only the middle one is left.  The others' addresses may be anybody's. */
static void drop_first_state(const struct pin_stand_in *stand_in)
{
	pin_sys_unmap(part(stand_in, FIRST_STATE), stand_in->size);
}

static void discard(const struct pin_stand_in *stand_in)
{
	if (stand_in->has_frames) {
		run_below(swap_back, stand_in);
		drop_first_state(stand_in);
	} else {
		pin_sys_unmap(stand_in->copy, stand_in->size);
	}
}

void pin_stand_ins_discard(void)
{
	const struct fork_state *state = mapped_state;

	for (const struct pin_stand_in *stand_in = state->list; stand_in; stand_in = stand_in->next)
		if (stand_in->copy)
			discard(stand_in);
	stop_catching(state);
}

void pin_stand_ins_install(void)
{
	struct fork_state *state = mapped_state;

	if (!state->are_installed)
		install_copies(state);
	for (const struct pin_stand_in *stand_in = state->list; stand_in; stand_in = stand_in->next)
		if (stand_in->copy && stand_in->has_frames)
			drop_first_state(stand_in);
	stop_catching(state);
}
