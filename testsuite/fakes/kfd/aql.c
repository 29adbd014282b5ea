/* aql.c - retire the packets of a compute queue, one after another.  A position counts packets. */
#include "driver.h"

enum { PACKET_BYTES = 64, DEPENDENCIES = 5 };
enum { VENDOR = 0, INVALID = 1, KERNEL = 2, BARRIER_AND = 3, BARRIER_OR = 5 };
enum { VENDOR_BARRIER_VALUE = 2 };
enum { EQUAL, NOT_EQUAL, LESS };

/* Offsets in a packet, and in the amd_signal_t that a signal's handle points to. */
enum { VENDOR_FORMAT = 2, FIRST_SIGNAL = 8, COMPLETION_SIGNAL = 56 };
enum { BARRIER_VALUE = 16, BARRIER_MASK = 24, BARRIER_CONDITION = 32 };
enum {
	SIGNAL_VALUE = 8,
	SIGNAL_MAILBOX = 16,
	SIGNAL_EVENT = 24,
	SIGNAL_START = 32,
	SIGNAL_END = 40
};

static uint64_t kernels_skipped;

static bool dependencies_are_met(int gpu, uint64_t packet, bool needs_all)
{
	int pending = 0;
	int done = 0;

	for (uint64_t i = 0; i < DEPENDENCIES; i++) {
		uint64_t signal = gpu_load(gpu, packet + FIRST_SIGNAL + 8 * i, 8);

		if (signal && gpu_load(gpu, signal + SIGNAL_VALUE, 8) != 0)
			pending++;
		else if (signal)
			done++;
	}
	return pending == 0 || (!needs_all && done > 0);
}

static bool value_is_met(int gpu, uint64_t packet)
{
	uint64_t signal = gpu_load(gpu, packet + FIRST_SIGNAL, 8);

	if (!signal)
		return true;
	int64_t wanted = (int64_t)gpu_load(gpu, packet + BARRIER_VALUE, 8);
	int64_t value = (int64_t)(gpu_load(gpu, signal + SIGNAL_VALUE, 8) &
				  gpu_load(gpu, packet + BARRIER_MASK, 8));

	switch (gpu_load(gpu, packet + BARRIER_CONDITION, 4)) {
	case EQUAL:
		return value == wanted;
	case NOT_EQUAL:
		return value != wanted;
	case LESS:
		return value < wanted;
	default:
		return value >= wanted;
	}
}

static bool execute(int gpu, uint64_t packet)
{
	int type = (int)(gpu_load(gpu, packet, 2) & 0xff);

	switch (type) {
	case INVALID: /* reserved, but not yet written */
		return false;
	case KERNEL:
		if (settings()->drops_blits || run_blit_kernel(gpu, packet))
			return true;
		if (!settings()->skips_kernels)
			violation("a kernel that cannot be run here, and may be a copy; "
				  "KFD_SKIP_KERNELS=1 passes over it");
		kernels_skipped++;
		return true;
	case BARRIER_AND:
	case BARRIER_OR:
		return dependencies_are_met(gpu, packet, type == BARRIER_AND);
	case VENDOR: /* the other formats flush caches */
		return (gpu_load(gpu, packet + VENDOR_FORMAT, 2) & 0xff) != VENDOR_BARRIER_VALUE ||
		       value_is_met(gpu, packet);
	default:
		violation("an AQL packet of type %d", type);
	}
}

/* The signal may be destroyed as soon as its value falls, so that comes last. */
static void complete(int gpu, uint64_t signal)
{
	bool interrupts = gpu_load(gpu, signal + SIGNAL_MAILBOX, 8) != 0;
	uint32_t event = (uint32_t)gpu_load(gpu, signal + SIGNAL_EVENT, 4);

	gpu_store(gpu, signal + SIGNAL_START, 8, nanoseconds());
	gpu_store(gpu, signal + SIGNAL_END, 8, nanoseconds());
	gpu_add(gpu, signal + SIGNAL_VALUE, (uint64_t)-1);
	if (interrupts)
		raise_event(event);
}

bool run_aql_packet(const struct queue *queue, uint64_t *position)
{
	uint64_t packet = queue->ring + *position * PACKET_BYTES % queue->ring_size;

	if (!execute(queue->gpu, packet))
		return false;
	uint64_t signal = gpu_load(queue->gpu, packet + COMPLETION_SIGNAL, 8);

	gpu_store(queue->gpu, packet, 2, INVALID);
	if (signal)
		complete(queue->gpu, signal);
	++*position;
	return true;
}

uint64_t skipped_kernels(void)
{
	return kernels_skipped;
}
