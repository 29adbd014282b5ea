/* devices.c - the devices of the stress test. */
#include "devices.h"

#include "fakes/cuda-api.h"
#include "fakes/cuda-control.h"
#include "fakes/hsa-control.h"
#include "support/toy-plugin.h"

CUDA_FUNCTIONS(CUDA_AS_PROTOTYPE)
CUDA_MORE_FUNCTIONS(CUDA_AS_PROTOTYPE)
extern const struct fake_cuda_control fake_cuda_control;

/* The test's own driver call, which must not be among those that fail. */
#define OWN_CALL(fake, call)                                        \
	do {                                                        \
		(fake)->exempt_thread(true);                        \
		int status = (int)(call);                           \
		(fake)->exempt_thread(false);                       \
		ck_require(status == 0, "%s is %d", #call, status); \
	} while (0)

static const struct fake_control *cuda;
static const struct fake_control *hsa;
static const struct fake_control *provider;
static CUcontext context;

static struct guest {
	atomic_bool is_busy;
	bool is_attached; /* while is_busy is ours */
	struct toy toy;
} guests[3];

void start_devices(const char *plugins)
{
	cuda = fake_open(TEST_BUILD_DIR FAKE_CUDA_FILE);
	hsa = fake_open(TEST_BUILD_DIR FAKE_HSA_FILE);
	ck_require(cuda && hsa, "%s", dlerror());
	setenv("PINALLOC_PLUGINS", plugins, 1);
	assert_ok(pin_init());
	if (strcmp(plugins, "none") == 0)
		return;
	ck_assert_int_eq(pin_device_count(), 2);
	provider = pin_find_device("cuda", 0) == 0 ? cuda : hsa;
	OWN_CALL(cuda, cuDevicePrimaryCtxRetain(&context, 0));
}

bool has_drivers(void)
{
	return provider;
}

void fail_drivers(uint64_t seed, unsigned int permille)
{
	cuda->fail_randomly(seed, permille);
	hsa->fail_randomly(~seed, permille);
}

uint64_t driver_failures(void)
{
	return cuda->failures() + hsa->failures();
}

bool drivers_cover(const void *address, size_t size, const pin_info_t *info)
{
	for (int i = 0; i < info->plugin_count; i++)
		if ((strcmp(info->plugins[i], "cuda") == 0 && !cuda->covers(address, size)) ||
		    (strcmp(info->plugins[i], "hsa") == 0 && !hsa->covers(address, size)))
			return false;
	return !provider || provider->covers(address, size);
}

size_t provider_bytes(void)
{
	return provider->range_bytes();
}

size_t bytes_known_to_devices(void)
{
	size_t bytes = cuda->range_bytes() + hsa->range_bytes();

	for (int i = 0; i < COUNT_OF(guests); i++)
		bytes += guests[i].toy.bytes;
	return bytes;
}

static bool is_stream(const struct work *work)
{
	return strcmp(work->plugin, "cuda") == 0;
}

struct work new_work(bool is_cuda)
{
	hsa_signal_t signal;
	CUstream stream;

	if (!is_cuda) {
		OWN_CALL(hsa, hsa_signal_create(0, 0, NULL, &signal));
		return (struct work){ "hsa", signal.handle };
	}
	OWN_CALL(cuda, cuCtxSetCurrent(context));
	OWN_CALL(cuda, cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	return (struct work){ "cuda", (uintptr_t)stream };
}

static void set_pending(const struct work *work, bool is_pending)
{
	if (is_stream(work))
		fake_cuda_control.pause_stream((CUstream)work->handle, is_pending);
	else
		hsa_signal_store_screlease((hsa_signal_t){ work->handle }, is_pending);
}

void begin_work(const struct work *work)
{
	set_pending(work, true);
}

void end_work(const struct work *work)
{
	set_pending(work, false);
}

void delete_work(const struct work *work)
{
	if (is_stream(work))
		OWN_CALL(cuda, cuStreamDestroy_v2((CUstream)work->handle));
	else
		OWN_CALL(hsa, hsa_signal_destroy((hsa_signal_t){ work->handle }));
}

static void toggle(struct guest *guest)
{
	static const char *const names[COUNT_OF(guests)] = { "first", "second", "third" };
	const char *name = names[guest - guests];

	if (guest->is_attached)
		assert_ok(pin_detach_plugin(name));
	else
		assert_ok(toy_attach(&guest->toy, name, TOY_REGISTERS | TOY_ONLY_COUNTS));
	guest->is_attached = !guest->is_attached;
	ck_require(toy_is_started(&guest->toy) == guest->is_attached, "%s is out of step", name);
}

void toggle_guest(uint64_t choice)
{
	struct guest *guest = &guests[choice % COUNT_OF(guests)];

	if (atomic_exchange(&guest->is_busy, true))
		return;
	toggle(guest);
	atomic_store(&guest->is_busy, false);
}

void detach_guests(void)
{
	for (int i = 0; i < COUNT_OF(guests); i++)
		if (guests[i].is_attached)
			toggle(&guests[i]);
}
