/* pagesize.c - ask the kernel for the sizes of its pages. */
#include "base/pagesize.h"

#include "base/file.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#define HUGETLB_KEY "Hugepagesize:"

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

	return read_size_once(&size, "/proc/meminfo", HUGETLB_KEY, PIN_KIB);
}

static bool note_enabled(char *line, void *enabled)
{
	*(bool *)enabled = !strstr(line, "[never]");
	return false;
}

const char *pin_why_no_huge_pages(void)
{
	/* With other bits set too, it spares the ranges that ask, as ours do. */
	enum { DISABLED_FOR_ALL = 1 };
	bool enabled = false;

	if (prctl(PR_GET_THP_DISABLE, 0UL, 0UL, 0UL, 0UL) == DISABLED_FOR_ALL)
		return "transparent huge pages are turned off for this process by "
		       "PR_SET_THP_DISABLE";
	pin_read_lines("/sys/kernel/mm/transparent_hugepage/enabled", note_enabled, &enabled);
	return enabled ? NULL
		       : "transparent huge pages are turned off in "
			 "/sys/kernel/mm/transparent_hugepage/enabled";
}

static bool note_hugetlb(char *line, void *is_listed)
{
	*(bool *)is_listed = strncmp(line, HUGETLB_KEY, strlen(HUGETLB_KEY)) == 0;
	return !*(bool *)is_listed;
}

/* gVisor has none, and yet accepts MAP_HUGETLB. */
const char *pin_why_no_hugetlb(void)
{
	bool is_listed = true;

	pin_read_lines("/proc/meminfo", note_hugetlb, &is_listed);
	return is_listed ? NULL : "this kernel has no hugetlb pages";
}
