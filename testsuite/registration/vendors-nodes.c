/* vendors-nodes.c - both plugins find a device's NUMA node in sysfs, by its PCI address. */
#include "support/vendors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct {
	const char *text; /* NULL makes the read fail */
	int node;
} answers[] = { { "3\n", 3 }, { "-1\n", -1 }, { "", -1 }, { NULL, -1 } };

static const char *answer;

/* Under a C name of its own, as the headers may define open() inline. */
__attribute__((visibility("default"))) int open_or_pretend(const char *path, int flags,
							   mode_t mode) __asm__("open");

/* Gives the first device of each vendor its file. */
int open_or_pretend(const char *path, int flags, mode_t mode)
{
	int (*next_open)(const char *, int, ...) = dlsym(RTLD_NEXT, "open"); /* the stand-in's */

	if (strcmp(path, "/sys/bus/pci/devices/fa4e:a0:00.0/numa_node") != 0 &&
	    strcmp(path, "/sys/bus/pci/devices/fa4e:01:00.0/numa_node") != 0)
		return next_open(path, flags, mode);
	if (!answer)
		return openat(AT_FDCWD, "/", O_RDONLY);
	int file = memfd_create("numa_node", 0);

	ck_assert_int_eq(pwrite(file, answer, strlen(answer), 0), strlen(answer));
	return file;
}

START_TEST(the_node_comes_from_sysfs)
{
	answer = answers[_i].text;
	setenv("FAKE_CUDA_ATTRIBUTE_134", "-2", 1); /* a driver too old to say */
	load_vendors("cuda,hsa");
	int node = answers[_i].node;

	ck_assert_int_eq(query_device(0).node, node);
	/* Where sysfs does not know, a newer runtime does. */
	ck_assert_int_eq(query_device(1).node, node < 0 && is_rocr_6() ? 0 : node);
}
END_TEST

void add_tests(Suite *suite)
{
	require_rocm(ROCR_SONAME);
	tcase_add_loop_test(add_case(suite, "nodes"), the_node_comes_from_sysfs, 0,
			    COUNT_OF(answers));
}
