/* driver.c - the drivers that the self-test knows, and the gate that stalls their streams. */
#include "tool/selftest/checks.h"

const struct driver *const known_drivers[] = { &cuda_driver, &hsa_driver, &hip_driver, NULL };

struct subject *subject;
const struct driver *driver;

void use_subject(struct subject *chosen)
{
	subject = chosen;
	driver = chosen->driver;
	if (driver->load)
		driver->load();
}

enum gate { OPEN, CLOSED, GAVE_WAY };

static _Atomic enum gate gate;
static _Atomic double gives_way_at;

void close_gate(double seconds)
{
	gives_way_at = seconds_now() + seconds;
	gate = CLOSED;
}

/* It runs on a thread of the driver's, where no call to the driver is allowed. */
void wait_at_gate(void *unused)
{
	enum gate closed = CLOSED;

	(void)unused;
	while (gate == CLOSED && seconds_now() < gives_way_at)
		pause_for(0.001);
	atomic_compare_exchange_strong(&gate, &closed, GAVE_WAY);
}

bool open_gate(void)
{
	return atomic_exchange(&gate, OPEN) == CLOSED;
}
