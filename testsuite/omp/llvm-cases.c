/* llvm-cases.c - programs for LLVM's offload library.  The argument names one. */
#include "meter.h"

#include "fakes/cuda-control.h"
#include "fakes/kfd/kfd.h"

#include <pinalloc.h>
#include <string.h>
#include <unistd.h>

enum { KIB = 1024, MIB = KIB * KIB, KEY_PIN_DEVICE = 9 };

void *llvm_omp_target_alloc_host(size_t size, int device);
void llvm_omp_target_free_host(void *block, int device);

#define OURS(function) ((__typeof__(&(function)))dlsym(RTLD_DEFAULT, #function))

static void *from_cuda(const char *name)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);

	return library ? dlsym(library, name) : NULL;
}

/* As a kernel would use it, through is_device_ptr. */
static void require_host_address(char *block, size_t size)
{
	struct kfd_range range;
	int (*get_device_pointer)(char **, void *, unsigned int) =
		from_cuda("cuMemHostGetDevicePointer_v2");
	char *seen_at = NULL;

	REQUIRE(block && (uintptr_t)block % 256 == 0);
	if (kfd_find()) {
		REQUIRE(kfd_find()->resolve(0, block, size) == block);
		REQUIRE(kfd_find()->describe(block, &range) && range.is_coherent);
	} else {
		omp_target_free(omp_target_alloc(MIB, 0), 0); /* for a current context */
		REQUIRE(get_device_pointer(&seen_at, block, 0) == 0 && seen_at == block);
	}
}

static void host_address(void)
{
	omp_allocator_handle_t made = omp_init_allocator(llvm_omp_target_host_mem_space, 0, NULL);

	for (size_t size = 100; size < 8 * MIB; size *= 9) {
		char *blocks[] = { omp_alloc(size, llvm_omp_target_host_mem_alloc),
				   omp_alloc(size, made), llvm_omp_target_alloc_host(size, 0) };

		for (int i = 0; i < 3; i++)
			require_host_address(blocks[i], size);
		omp_free(blocks[0], llvm_omp_target_host_mem_alloc);
		omp_free(blocks[1], made);
		llvm_omp_target_free_host(blocks[2], 0);
	}
}

/* libomp alone can do none of this with such blocks. */
static void host_memory_resizes(void)
{
	char *block = omp_aligned_calloc(8 * KIB, 1, 8 * KIB, llvm_omp_target_host_mem_alloc);

	REQUIRE((uintptr_t)block % (8 * KIB) == 0 && block[8 * KIB - 1] == 0);
	block[100] = 7;
	for (size_t size = 4 * MIB; size > 100; size /= 16) {
		block = omp_realloc(block, size, omp_null_allocator, omp_null_allocator);
		require_host_address(block, size);
		REQUIRE(block[100] == 7);
	}
	omp_free(block, omp_null_allocator);
}

static void host_memory_frees_the_old_way(void)
{
	pin_stats_t stats = { .struct_size = sizeof(stats) };

	omp_target_free(llvm_omp_target_alloc_host(100, 0), 0);
	REQUIRE(OURS(pin_get_stats)(&stats) == 0 && stats.pinned_bytes > 0 &&
		stats.live_bytes == 0);
}

static void omp_free_takes_host_memory(void)
{
	omp_free(llvm_omp_target_alloc_host(100, 0), (omp_allocator_handle_t)100);
}

static void mapped_between(void)
{
	omp_allocator_handle_t pinned = new_pinned(0, 0);
	char *plain[16];

	for (int i = 0; i < 16; i++)
		REQUIRE((plain[i] = malloc(200000)) && omp_alloc(200000, pinned));
	for (int i = 0; i < 16; i++) {
		char *block = plain[i];

#pragma omp target data map(tofrom : block [0:200000])
		block[0] = 1;
	}
}

static void require_direct(char *block, size_t size, int device)
{
	note_buffer(0, block, size);
	upload(block, size, device, 1);
	start_meter();
	upload(block, size, device, 10);
	REQUIRE(read_meter().locks == 0 && read_meter().direct == 10);
}

static void direct_copies(void)
{
	omp_allocator_handle_t pinned = new_pinned(0, 0);

	for (size_t size = 2 * KIB; size <= 2 * MIB; size *= 32)
		require_direct(omp_alloc(size, pinned), size, 0);
}

static void direct_on_every_device(void)
{
	char *block = omp_alloc(4 * KIB, new_pinned(0, 0));

	for (int device = 0; device < omp_get_num_devices(); device++)
		require_direct(block, 4 * KIB, device);
}

/* The next mapping gets the same addresses, and LLVM must not take it for the region. */
static void release_is_told(void)
{
	omp_allocator_handle_t pinned = new_pinned(0, 0);

	warm_up();
	for (int round = 0; round < 3; round++) {
		char *block = omp_alloc(2 * MIB, pinned);

		require_direct(block, 2 * MIB, 0);
		omp_free(block, pinned);
		REQUIRE(OURS(pin_trim)() >= 2 * MIB);
		REQUIRE(!kfd_find()->touches(block, 2 * MIB));
	}
}

/* LLVM would abort if it had an entry for a part of what is mapped. */
static void registered_ranges_are_not_told(void)
{
	static char array[MIB];
	pin_info_t info = { .struct_size = sizeof(info) };

	REQUIRE(OURS(pin_query)(omp_alloc(100, new_pinned(0, 0)), &info) == 0 &&
		info.plugin_count == 2);
	REQUIRE(OURS(pin_register)(array, MIB / 2) == 0 && OURS(pin_query)(array, &info) == 0);
	REQUIRE(info.plugin_count == 1 && strcmp(info.plugins[0], "hsa") == 0);
}

#ifdef PAUSES_DEVICES
static char *paused_block;
static int pauses;

/* What libomp would call in an offload library that can pause its devices. */
int tgt_pause_resource(int kind, int device);
int tgt_pause_resource(int kind, int device)
{
	pauses += kind == omp_pause_hard && device < 0 &&
		  !OURS(pin_device_pointer)(paused_block, "llvm");
	return 0;
}

static void pause_is_told(void)
{
	paused_block = omp_alloc(4 * KIB, new_pinned(0, 0));
	REQUIRE(OURS(pin_device_pointer)(paused_block, "llvm"));
	omp_pause_resource_all(omp_pause_hard);
	REQUIRE(pauses == 1);
	require_direct(paused_block, 4 * KIB, 0);
}
#endif

static omp_allocator_handle_t late_allocator;
static char *late_block;

/* After the program's images have gone, and LLVM's offload library has shut down. */
static __attribute__((destructor)) void use_blocks_late(void)
{
	if (!late_block)
		return;
	REQUIRE(!OURS(pin_device_pointer)(late_block, "llvm"));
	omp_free(late_block, late_allocator);
	OURS(pin_trim)();
	REQUIRE(omp_alloc(3 * MIB, late_allocator));
	puts("late");
}

static void exit_is_told(void)
{
	late_allocator = new_pinned(0, 0);
	late_block = omp_alloc(2 * MIB, late_allocator);
}

/* With the CUDA plugin alone.  Prints c for each device that an allocator may name, and x for
 * others. */
static void numbers(void)
{
	int (*get_context)(void **) = from_cuda("cuCtxGetCurrent");
	void *before;
	void *after;

	REQUIRE(get_context(&before) == 0);
	for (int device = 0; device < omp_get_num_devices(); device++)
		putchar(new_pinned(KEY_PIN_DEVICE, (omp_uintptr_t)device) ? 'c' : 'x');
	REQUIRE(get_context(&after) == 0 && before == after);
}

/* Pinned blocks and ordinary mapped arrays together. */
static void both_kinds(void)
{
	char *plain = memset(malloc(4 * MIB), 1, 4 * MIB);

	direct_copies();
	upload(plain, 4 * MIB, 0, 3);
	require_direct(plain, 4 * MIB, 0);
}

int main(int argc, char **argv)
{
#define CASE(function)              \
	{                           \
#function, function \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = { CASE(host_address),    CASE(host_memory_resizes),
		      CASE(mapped_between),  CASE(host_memory_frees_the_old_way),
		      CASE(direct_copies),   CASE(direct_on_every_device),
		      CASE(release_is_told), CASE(registered_ranges_are_not_told),
		      CASE(exit_is_told),    CASE(numbers),
		      CASE(both_kinds),      CASE(omp_free_takes_host_memory),
#ifdef PAUSES_DEVICES
		      CASE(pause_is_told)
#endif
	};
	size_t i = 0;

	REQUIRE(argc == 2 && omp_get_num_devices() > 0);
	while (strcmp(cases[i].name, argv[1]) != 0)
		REQUIRE(++i < sizeof(cases) / sizeof(cases[0]));
	cases[i].run();
	return 0;
}
