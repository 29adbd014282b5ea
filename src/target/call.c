/* call.c - call plugins, and give them the host's services. */
#include "target/call.h"

#include "base/diag.h"
#include "base/text.h"
#include "base/trace.h"
#include "base/wait.h"
#include "target/runtime.h"

#include <stdio.h>
#include <string.h>

/* Where host->fail puts its words. */
static PIN_TLS struct pin_error *running_error;

static PIN_PRINTF(2, 3) int host_fail(int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (running_error)
		pin_vfail(running_error, code, PIN_CAUSE_DRIVER, format, args);
	va_end(args);
	return code;
}

static PIN_PRINTF(5, 6) void host_call_end(uint64_t begin, const char *plugin, const char *function,
					   int64_t result, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	pin_trace_call(&pin_driver_calls, begin, plugin, function, result, format, args);
	va_end(args);
}

_Atomic(const struct pin_runtime *) pin_runtime;

static int host_ask_runtime(const char *plugin, int ordinal, int (*can_start)(int ordinal))
{
	const struct pin_runtime *runtime = atomic_load(&pin_runtime);

	return runtime ? runtime->start_device(plugin, ordinal, can_start) : ENODEV;
}

const struct pin_host pin_plugin_host = {
	.abi = PIN_PLUGIN_ABI,
	.size = sizeof(pin_plugin_host),
	.fail = host_fail,
	.warn = pin_warn,
	.debug = pin_debug,
	.call_begin = pin_now,
	.call_end = host_call_end,
	.ask_runtime = host_ask_runtime,
};

static void leave(struct pin_error *const *outer)
{
	running_error = *outer;
}

static struct pin_error *enter(struct pin_error *error)
{
	struct pin_error *outer = running_error;

	pin_assert_no_lock();
	running_error = error;
	error->text[0] = '\0';
	return outer;
}

/* For a scope that runs callbacks.  They nest when a plugin allocates. */
#define IN_PLUGIN(error)   \
	PIN_UNCANCELLABLE; \
	struct pin_error *const outer __attribute__((cleanup(leave), unused)) = enter(error)

static bool succeeds(int code)
{
	if (code == 0)
		return true;
	code = code < 0 ? EIO : code;
	if (running_error->text[0] == '\0' && code != EAGAIN)
		host_fail(code, "%s", pin_strerror(code));
	running_error->code = code;
	running_error->cause = PIN_CAUSE_DRIVER;
	return false;
}

bool pin_is_inside_plugin(void)
{
	return running_error != NULL;
}

static const char *missing_partner(const struct pin_plugin *ops)
{
	if (ops->allocate && !ops->release)
		return "allocate but not release";
	if (ops->register_range && !ops->unregister_range)
		return "register_range but not unregister_range";
	if (ops->hold_begin && !ops->hold_poll)
		return "hold_begin but not hold_poll";
	return NULL;
}

bool pin_copy_descriptor(struct pin_plugin *copy, const struct pin_plugin *descriptor,
			 struct pin_error *error)
{
	if (!descriptor)
		return pin_fail(error, EINVAL, "the descriptor is null");
	if (descriptor->abi != PIN_PLUGIN_ABI)
		return pin_fail(error, ENOEXEC, "it has plugin ABI %u, and this library has ABI %d",
				descriptor->abi, PIN_PLUGIN_ABI);
	if (descriptor->size < offsetof(struct pin_plugin, user_data))
		return pin_fail(error, EINVAL, "the descriptor's size, %u, is too small",
				descriptor->size);
	*copy = (struct pin_plugin){ 0 };
	memcpy(copy, descriptor,
	       pin_round_down(pin_min(descriptor->size, sizeof(*copy)), sizeof(void *)));
	if (!copy->name || !copy->name[0] || strlen(copy->name) >= PIN_NAME_SIZE ||
	    pin_slice_of(copy->name).length != strlen(copy->name))
		return pin_fail(
			error, EINVAL,
			"the descriptor needs a name of 1 to %d bytes, with no space around it",
			PIN_NAME_SIZE - 1);
	if (missing_partner(copy))
		return pin_fail(error, EINVAL, "the descriptor has %s", missing_partner(copy));
	return true;
}

bool pin_call_start(struct pin_target *target, bool is_joining, struct pin_error *error)
{
	__typeof__(target->ops.start) callback = is_joining ? target->ops.join : target->ops.start;
	uint32_t possible = (target->ops.allocate ? PIN_OFFER_ALLOCATE : 0) |
			    (target->ops.register_range ? PIN_OFFER_REGISTER : 0);

	if (is_joining && !callback)
		return pin_fail(error, EAGAIN, "it cannot join a running driver");
	target->offer = (struct pin_offer){ sizeof(target->offer), possible, 1 };
	IN_PLUGIN(error);

	if (callback &&
	    !succeeds(callback(target->ops.user_data, &pin_plugin_host, &target->offer)))
		return false;
	target->offer.flags &= possible | ~(PIN_OFFER_ALLOCATE | PIN_OFFER_REGISTER);
	if (target->offer.device_count > 0) {
		if (pin_target_offers(target, PIN_OFFER_NO_DEVICES))
			target->offer.device_count = 0;
		return true;
	}
	pin_call_stop(target);
	return pin_fail(error, ENODEV, "it found no device");
}

/* NOLINTBEGIN(clang-analyzer-core.StackAddressEscape): the analyzer runs no cleanup function */
void pin_call_stop(const struct pin_target *target)
{
	IN_PLUGIN(&(struct pin_error){ 0 });

	if (target->ops.stop)
		target->ops.stop(target->ops.user_data);
}

void pin_call_describe(const struct pin_target *target, int ordinal,
		       struct pin_plugin_device *device)
{
	struct pin_plugin_device preset = { .size = sizeof(preset), .node = -1 };
	IN_PLUGIN(&(struct pin_error){ 0 });

	snprintf(preset.name, sizeof(preset.name), "%s", target->ops.name);
	*device = preset;
	if (target->ops.describe_device &&
	    target->ops.describe_device(target->ops.user_data, ordinal, device) != 0)
		*device = preset;
	device->name[sizeof(device->name) - 1] = '\0';
}
/* NOLINTEND(clang-analyzer-core.StackAddressEscape) */

bool pin_call_range(const struct pin_target *target, enum pin_range_call call,
		    struct pin_range *range, struct pin_error *error)
{
	const struct pin_plugin *ops = &target->ops;
	const struct {
		int (*callback)(void *, struct pin_range *);
		const char *verb;
	} calls[] = {
		[PIN_ALLOCATE] = { ops->allocate, "allocate" },
		[PIN_RELEASE] = { ops->release, "release" },
		[PIN_REGISTER] = { ops->register_range, "register" },
		[PIN_UNREGISTER] = { ops->unregister_range, "unregister" },
	};
	size_t length = range->length;
	IN_PLUGIN(error);
	int code;

	if (call == PIN_REGISTER && !(target->offer.flags & PIN_OFFER_REGISTER))
		code = host_fail(ENOTSUP, "its devices do not support registering host memory");
	else
		code = calls[call].callback(ops->user_data, range);
	if (code == 0 && call == PIN_ALLOCATE && !range->base)
		code = host_fail(EIO, "it gave a null pointer");
	return succeeds(code) || pin_explain(error, "plugin %s failed to %s %s: ", ops->name,
					     calls[call].verb, PIN_SIZE(length));
}

uint64_t pin_call_current_context(const struct pin_target *target)
{
	if (!target->ops.current_context)
		return 0;
	IN_PLUGIN(&(struct pin_error){ 0 });

	return target->ops.current_context(target->ops.user_data);
}

uint64_t pin_call_count_resets(const struct pin_target *target)
{
	if (!target->ops.count_resets || !target->ops.is_lost)
		return 0;
	IN_PLUGIN(&(struct pin_error){ 0 });

	return target->ops.count_resets(target->ops.user_data);
}

bool pin_call_is_lost(const struct pin_target *target, const struct pin_range *range)
{
	IN_PLUGIN(&(struct pin_error){ 0 });

	return target->ops.is_lost(target->ops.user_data, range);
}

bool pin_call_hold_begin(const struct pin_target *target, uintptr_t work, uintptr_t *token,
			 struct pin_error *error)
{
	if (!target->ops.hold_begin)
		return pin_fail(error, ENOTSUP, "plugin %s has no holds", target->ops.name);
	IN_PLUGIN(error);

	return succeeds(target->ops.hold_begin(target->ops.user_data, work, token)) ||
	       pin_explain(error, "plugin %s cannot hold the block: ", target->ops.name);
}

uint32_t pin_call_hold_flags(const struct pin_target *target, uintptr_t token)
{
	if (!target->ops.hold_flags)
		return 0;
	IN_PLUGIN(&(struct pin_error){ 0 });

	return target->ops.hold_flags(target->ops.user_data, token);
}

int pin_call_hold_poll(const struct pin_target *target, uintptr_t token, struct pin_error *error)
{
	IN_PLUGIN(error);
	int code = target->ops.hold_poll(target->ops.user_data, token);

	if (code == 0 && target->ops.hold_end)
		target->ops.hold_end(target->ops.user_data, token);
	if (!succeeds(code) && code != EAGAIN)
		pin_explain(error,
			    "plugin %s cannot tell whether a hold has ended: ", target->ops.name);
	return code;
}
