/* driver-hsa.c - AMD's HSA runtime, as the checks use it.
 *
 * It has no streams, so each copy depends on the signal of the one before.  Signals are never
 * destroyed, since a hold may still read them. */
#include "../../../plugins/hsa/abi.h"
#include "tool/selftest/checks.h"

#include <dlfcn.h>
#include <stdio.h>

#define CALL(function, ...) \
	require(#function, ((__typeof__(function) *)look_up(#function))(__VA_ARGS__))

/* The first two GPUs. */
static struct device {
	hsa_agent_t agent;
	void *buffer;
} devices[2], *device;

static int device_count;
static hsa_agent_t cpu;
static bool reports_locks; /* a runtime that locks through shared virtual memory does not */
static hsa_signal_t last_signal;
static hsa_signal_t stall_signal;
static void *locked_for_copy;

static void *look_up(const char *name)
{
	static void *library;

	if (!library && !(library = dlopen(ROCR_SONAME, RTLD_NOW)))
		give_up("no HSA runtime: %s", dlerror());
	void *function = dlsym(library, name);

	if (!function)
		give_up("the runtime has no %s", name);
	return function;
}

static void require(const char *function, hsa_status_t status)
{
	if (status != HSA_STATUS_SUCCESS && status != HSA_STATUS_INFO_BREAK)
		give_up("%s failed with status %#x", function, status);
}

static hsa_status_t note_agent(hsa_agent_t agent, void *unused)
{
	hsa_device_type_t type;

	(void)unused;
	CALL(hsa_agent_get_info, agent, HSA_AGENT_INFO_DEVICE, &type);
	if (type == HSA_DEVICE_TYPE_CPU && !cpu.handle)
		cpu = agent;
	if (type == HSA_DEVICE_TYPE_GPU && device_count < (int)PIN_COUNT_OF(devices))
		devices[device_count++].agent = agent;
	return HSA_STATUS_SUCCESS;
}

static hsa_status_t try_pool(hsa_amd_memory_pool_t pool, void *buffer)
{
	hsa_amd_segment_t segment;
	bool can_allocate = false;
	size_t size = 0;

	CALL(hsa_amd_memory_pool_get_info, pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment);
	CALL(hsa_amd_memory_pool_get_info, pool, HSA_AMD_MEMORY_POOL_INFO_SIZE, &size);
	CALL(hsa_amd_memory_pool_get_info, pool, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED,
	     &can_allocate);
	if (segment != HSA_AMD_SEGMENT_GLOBAL || !can_allocate || size < LARGEST_COPY)
		return HSA_STATUS_SUCCESS;
	CALL(hsa_amd_memory_pool_allocate, pool, LARGEST_COPY, 0, buffer);
	return HSA_STATUS_INFO_BREAK;
}

static void *allocate_on_host(void)
{
	void *memory = NULL;

	CALL(hsa_amd_agent_iterate_memory_pools, cpu, try_pool, &memory);
	if (!memory)
		give_up("the first CPU agent has no memory");
	CALL(hsa_amd_agents_allow_access, 1, &device->agent, NULL, memory);
	return memory;
}

static bool switch_device(bool away)
{
	if (away >= device_count)
		return false;
	device = &devices[away];
	if (!device->buffer)
		CALL(hsa_amd_agent_iterate_memory_pools, device->agent, try_pool, &device->buffer);
	/* An APU has only the host's memory. */
	if (!device->buffer)
		device->buffer = allocate_on_host();
	return true;
}

static hsa_amd_pointer_info_t pointer_info(const void *address)
{
	hsa_amd_pointer_info_t info = { .size = sizeof(info) };

	CALL(hsa_amd_pointer_info, (void *)address, &info, NULL, NULL, NULL);
	return info;
}

static void *lock(void *address, size_t size)
{
	void *for_agents = NULL;

	CALL(hsa_amd_memory_lock, address, size, NULL, 0, &for_agents);
	return for_agents;
}

static void pin(void *address, size_t size)
{
	lock(address, size);
}

static void unpin(void *address, size_t size)
{
	(void)size;
	CALL(hsa_amd_memory_unlock, address);
}

static void open_hsa(void)
{
	if (device)
		return;
	CALL(hsa_init);
	CALL(hsa_iterate_agents, note_agent, NULL);
	if (!cpu.handle || !switch_device(false))
		give_up("the runtime has no CPU agent, or no GPU");

	void *page = map_private(pin_page_size());

	pin(page, pin_page_size());
	reports_locks = pointer_info(page).type == HSA_EXT_POINTER_TYPE_LOCKED;
	unpin(page, pin_page_size());
}

static void describe(char *text, size_t size)
{
	char name[65] = "";

	CALL(hsa_agent_get_info, device->agent, HSA_AGENT_INFO_NAME, name);
	snprintf(text, size, "%s", name);
}

static enum pinning ask(const void *address, size_t size)
{
	hsa_amd_pointer_info_t first = pointer_info(address);
	hsa_amd_pointer_info_t last = pointer_info((const char *)address + size - 1);

	if (first.type != last.type || (first.type != HSA_EXT_POINTER_TYPE_UNKNOWN &&
					first.hostBaseAddress != last.hostBaseAddress))
		return PARTLY_PINNED;
	if (first.type != HSA_EXT_POINTER_TYPE_UNKNOWN)
		return PINNED;
	return reports_locks ? NOT_PINNED : CANNOT_TELL;
}

static void *device_pointer(void *address)
{
	hsa_amd_pointer_info_t info = pointer_info(address);

	if (info.type != HSA_EXT_POINTER_TYPE_LOCKED)
		return address;
	return (char *)info.agentBaseAddress + ((char *)address - (char *)info.hostBaseAddress);
}

/* The runtime copies no pageable memory, so that is locked until finish(). */
static void *reach(void *host, size_t size)
{
	if (pin_state(host) == PIN_STATE_DEVICE)
		return pin_device_pointer(host, "hsa");
	locked_for_copy = host;
	return lock(host, size);
}

static hsa_signal_t new_signal(void)
{
	hsa_signal_t signal;

	CALL(hsa_signal_create, 1, 0, NULL, &signal);
	return signal;
}

static void copy(void *to, hsa_agent_t to_agent, void *from, hsa_agent_t from_agent, size_t size)
{
	hsa_signal_t done = new_signal();

	CALL(hsa_amd_memory_async_copy, to, to_agent, from, from_agent, size,
	     last_signal.handle != 0, last_signal.handle ? &last_signal : NULL, done);
	last_signal = done;
}

static void send(void *host, size_t size)
{
	copy(device->buffer, device->agent, reach(host, size), cpu, size);
}

static void fetch(void *host, size_t size)
{
	copy(reach(host, size), cpu, device->buffer, device->agent, size);
}

static bool is_idle(void)
{
	__typeof__(hsa_signal_load_scacquire) *load = look_up("hsa_signal_load_scacquire");
	hsa_signal_value_t value = last_signal.handle ? load(last_signal) : 0;

	if (value < 0)
		give_up("a copy failed: its signal is %lld", (long long)value);
	return value == 0;
}

static void finish(void)
{
	while (!is_idle())
		pause_for(0.0001);
	if (locked_for_copy)
		unpin(locked_for_copy, 0);
	locked_for_copy = NULL;
	last_signal.handle = 0;
}

static void stall(void)
{
	last_signal = stall_signal = new_signal();
}

static bool resume(void)
{
	__typeof__(hsa_signal_store_screlease) *store = look_up("hsa_signal_store_screlease");

	store(stall_signal, 0);
	return true;
}

static int hold(const void *block)
{
	return pin_hold_device(block, "hsa", last_signal.handle);
}

/* The nearest thing to a reset.  The plugin's own reference should keep the runtime up. */
static void shut_down_and_start(void)
{
	CALL(hsa_shut_down);
	CALL(hsa_init);
}

const struct driver hsa_driver = {
	.name = "hsa",
	.why_not = "HSA has neither graphs nor contexts",
	.why_blind = "this runtime does not report its locks",
	.open = open_hsa,
	.describe = describe,
	.ask = ask,
	.device_pointer = device_pointer,
	.allocate = allocate_on_host,
	.pin = pin,
	.unpin = unpin,
	.send = send,
	.fetch = fetch,
	.finish = finish,
	.switch_device = switch_device,
	.stall = stall,
	.resume = resume,
	.is_idle = is_idle,
	.hold = hold,
	.reset = shut_down_and_start,
};
