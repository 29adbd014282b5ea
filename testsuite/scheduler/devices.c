/* devices.c - three toys: the provider, a guest that only registers, and the registrar on use. */
#include "devices.h"

#include "kernel.h"
#include "plan.h"
#include "scheduler.h"
#include "support/toy-plugin.h"
#include "target/target.h"

static struct device {
	const char *name;
	unsigned int flags;
	bool is_attached;
	bool is_changing;
	struct toy toy;
} provider = { .name = PROVIDER_NAME, .flags = TOY_PROVIDES | TOY_RESETS | TOY_BORROWS },
  guest = { .name = "guest", .flags = TOY_REGISTERS | TOY_BORROWS },
  registrar = { .name = "registrar", .flags = TOY_REGISTERS };

static bool have_failures_stopped;
static bool may_have_lost_pins;

static int take_time_or_fail(struct pin_range *range)
{
	/* The host forgets a lost range whatever the answer, so the toy must too. */
	bool may_fail = !have_failures_stopped && !(range && range->flags & PIN_RANGE_LOST);

	may_switch(CALLER);
	if (plan.stalls > 0 && roll(16) == 0) {
		plan.stalls--;
		sleep_for(roll(2 * PIN_WAIT_FOR_CALLING_PLUGIN));
	} else if (roll(4) == 0) { /* so long that the others get far */
		sleep_for(roll(PIN_MILLISECOND));
	}
	return may_fail && roll(100) < plan.failure_percent ? EIO : 0;
}

static int release_slowly(struct pin_range *range)
{
	if (plan.has_slow_releases && !have_failures_stopped)
		sleep_for(roll(PIN_WAIT_FOR_CALLING_PLUGIN * 9 / 10));
	return take_time_or_fail(range);
}

static int allocate_in_arena(struct pin_range *range)
{
	int code = take_time_or_fail(range);

	if (code == 0)
		range->base = kernel_map(range->length);
	return code;
}

static void unmap_released(const struct pin_range *range)
{
	simulated_munmap(range->base, range->length);
}

static void expect_still_mapped(const struct pin_range *range)
{
	expect(kernel_has_mapped(range->base, range->length));
}

static void attach(struct device *device)
{
	struct toy *toy = &device->toy;

	toy->allocate.decide = allocate_in_arena;
	toy->release.decide = toy->unregister_range.decide = release_slowly;
	toy->register_range.decide = toy->hold_begin.decide = toy->hold_poll.decide =
		take_time_or_fail;
	toy->release.after_success = unmap_released;
	toy->register_range.after_success = expect_still_mapped;
	int code = toy_attach(toy, device->name, device->flags);

	expect(code == 0 || (code == EIO && plan.is_strict));
	device->is_attached = toy_is_started(toy);
}

void attach_devices(void)
{
	if (plan.provider == PROVIDER_REGISTERS)
		provider.toy.extra_offer = PIN_OFFER_PREFER_REGISTER;
	if (plan.provider)
		attach(&provider);
	registrar.toy.extra_offer = PIN_OFFER_PRIVATE | PIN_OFFER_NO_DEVICES;
	if (plan.is_on_use)
		attach(&registrar);
}

void stop_failures(void)
{
	have_failures_stopped = true;
	plan.stalls = 0;
}

static void attach_or_detach(struct device *device)
{
	if (device->is_changing)
		return;
	device->is_changing = true;
	if (device->is_attached) {
		int code = pin_detach_plugin(device->name);

		expect(code == 0 || code == EBUSY || (code == EIO && plan.failure_percent));
		device->is_attached = code != 0;
	} else {
		attach(device);
	}
	expect(device->is_attached == toy_is_started(&device->toy));
	device->is_changing = false;
}

void attach_or_detach_guest(void)
{
	attach_or_detach(&guest);
}

/* A provider's own allocations would go with it, and with a reset, from under the workers. */
void attach_or_detach_provider(void)
{
	if (plan.provider != PROVIDER_REGISTERS)
		return;
	allow_lost_pins();
	attach_or_detach(&provider);
}

void reset_provider(void)
{
	if (plan.provider != PROVIDER_REGISTERS)
		return;
	allow_lost_pins();
	toy_reset(&provider.toy);
}

void allow_lost_pins(void)
{
	may_have_lost_pins = true;
}

bool is_pinned_as_planned(const void *address, size_t size)
{
	return may_have_lost_pins || (plan.provider ? toy_covers(&provider.toy, address, size)
						    : kernel_has_locked(address, size));
}

bool is_registered_on_use(const void *address, size_t size)
{
	return toy_covers(&registrar.toy, address, size);
}

size_t bytes_known_to_devices(void)
{
	return provider.toy.bytes + guest.toy.bytes + registrar.toy.bytes;
}
