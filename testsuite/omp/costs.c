/* costs.c - make 50 copies of the kind of block that the argument names, and print the calls that
 * pin memory and the copies that were staged. */
#include "meter.h"

#include <string.h>

enum { COPIES = 50, SMALL = 4096, LARGE = 2 << 20 };

void *llvm_omp_target_alloc_host(size_t size, int device) __attribute__((weak));

int main(int argc, char **argv)
{
	REQUIRE(argc == 2 && omp_get_num_devices() > 0);
	int blocks = strcmp(argv[1], "large") == 0 ? 1 : COPIES;
	size_t size = blocks == 1 || strcmp(argv[1], "many") == 0 ? LARGE : SMALL;

	warm_up();
	omp_allocator_handle_t pinned = new_pinned(0, 0);

	for (int i = 0; i < blocks; i++) {
		char *block = strcmp(argv[1], "host") == 0 ? llvm_omp_target_alloc_host(size, 0)
							   : omp_alloc(size, pinned);

		note_buffer(0, block, size);
		upload(block, size, 0, COPIES / blocks);
	}
	printf("%ld %ld\n", read_meter().locks, COPIES - read_meter().direct);
	return 0;
}
