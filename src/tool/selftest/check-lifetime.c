/* check-lifetime.c - blocks come through a fork, a reset and the end of a context. */
#include "tool/selftest/checks.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* How the forked child exits. */
enum { ALL_WELL, LOST_DATA = 10, CLAIMS_PINNED, CLAIMS_DEVICE, NO_BLOCK };

static int act_as_child(char *block, const char *own, size_t size, unsigned int seed)
{
	if (own && first_difference(own, size, seed) < size)
		return LOST_DATA;
	/* The driver's own memory may be missing here, or be shared with the parent. */
	if (plan->current->method != PIN_METHOD_DRIVER) {
		if (first_difference(block, size, seed) < size)
			return LOST_DATA;
		memset(block, 0, size);
	}
	if (pin_state(block) == PIN_STATE_DEVICE || pin_state(block) == PIN_STATE_LOCKED)
		return CLAIMS_PINNED;
	pin_free(block);

	/* It is locked with mlock, for which the limit may be too low. */
	pin_trait_t trait = { PIN_ATK_FALLBACK, PIN_ATV_DEFAULT_MEM_FB };
	char *fresh = pin_alloc(size, pin_init_allocator(1, &trait));

	if (!fresh)
		return NO_BLOCK;
	if (pin_state(memset(fresh, 0, size)) == PIN_STATE_DEVICE)
		return CLAIMS_DEVICE;
	pin_free(fresh);
	pin_trim();
	return ALL_WELL;
}

static void judge_child(int status)
{
	if (WIFSIGNALED(status))
		give_up("the forked child crashed: %s", strsignal(WTERMSIG(status)));
	switch (WEXITSTATUS(status)) {
	case ALL_WELL:
		return;
	case LOST_DATA:
		give_up("the forked child has no private copy of pinned memory");
	case CLAIMS_PINNED:
		give_up("an inherited block reads as pinned in the forked child");
	case CLAIMS_DEVICE:
		give_up("the forked child has used its parent's driver");
	case NO_BLOCK:
		give_up("the forked child cannot allocate");
	default:
		give_up("the forked child ended with status %d", WEXITSTATUS(status));
	}
}

void check_fork(void)
{
	size_t size = affordable(256 * PIN_KIB);
	unsigned int seed = new_seed();
	int gate[2];
	char byte;

	driver->open();
	char *block = new_block(size);
	char *own = subject->can_register ? map_private(size) : NULL;

	fill(block, size, seed);
	if (own) {
		fill(own, size, seed);
		EXPECT_OK(pin_register, own, size);
	}
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, gate) != 0)
		give_up("socketpair failed: %s", strerror(errno));
	pid_t child = fork_child();

	if (child == 0) {
		ignore_warnings();
		_exit(read(gate[0], &byte, 1) == 1 ? act_as_child(block, own, size, seed) : 1);
	}

	/* While the child shares the pages, a write could move the parent off the pinned ones. */
	expect_pattern(block, size, seed, "after a fork");
	expect_usable(block, size);
	if (own && driver->send)
		expect_copy_to_device(own, size);
	seed = new_seed();
	fill(block, size, seed);
	send(gate[1], "", 1, MSG_NOSIGNAL);
	judge_child(await_child(child));
	expect_pattern(block, size, seed, "after the forked child has run");
	expect_usable(block, size);
	close(gate[0]);
	close(gate[1]);
	if (own)
		EXPECT_OK(pin_unregister, own, size);
	pin_free(block);
	pin_trim();
}

static void come_through(void (*upheaval)(void))
{
	enum { SIZE = 1000 };
	unsigned int seed = new_seed();
	char *old = new_block(SIZE);
	bool survives =
		query(old).method != PIN_METHOD_DRIVER || !driver->reset_destroys_allocations;

	fill(old, SIZE, seed);
	upheaval();
	pin_trim();
	if (survives) {
		expect_pattern(old, SIZE, seed, "in a block that should have survived");
		expect_usable(old, SIZE);
	}
	pin_free(old);

	char *fresh = new_block(SIZE);

	expect_usable(fresh, SIZE);
	pin_free(fresh);
	pin_trim();
}

void check_reset(void)
{
	driver->open();
	come_through(driver->reset);
}

void check_context(void)
{
	driver->open();
	driver->create_context();
	come_through(driver->destroy_context);
}
