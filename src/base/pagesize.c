/* pagesize.c - ask the kernel for the sizes of its pages. */
#include "base/pagesize.h"

#include "base/file.h"

#include <string.h>
#include <sys/auxv.h>

size_t pin_page_size(void)
{
	static _Atomic size_t size;

	if (pin_load(&size) == 0)
		pin_store(&size, getauxval(AT_PAGESZ));
	return pin_load(&size);
}

static size_t read_size_once(_Atomic size_t *cached, const char *path, const char *key, size_t unit)
{
	size_t value;

	if (pin_load(cached) == 0) {
		bool is_known =
			pin_read_sum(path, PIN_KEYS(key), &value) && pin_is_power_of_two(value);

		pin_store(cached, is_known ? value * unit : 2 * PIN_MIB);
	}
	return pin_load(cached);
}

size_t pin_huge_page_size(void)
{
	static _Atomic size_t size;

	return read_size_once(&size, "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "", 1);
}

size_t pin_hugetlb_page_size(void)
{
	static _Atomic size_t size;

	return read_size_once(&size, "/proc/meminfo", "Hugepagesize:", PIN_KIB);
}

static bool note_enabled(char *line, void *enabled)
{
	*(bool *)enabled = !strstr(line, "[never]");
	return false;
}

bool pin_huge_pages_enabled(void)
{
	bool enabled = false;

	pin_read_lines("/sys/kernel/mm/transparent_hugepage/enabled", note_enabled, &enabled);
	return enabled;
}
