/* pagesize.c - ask the kernel for the sizes of its pages. */
#include "base/pagesize.h"

#include "base/file.h"

#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#define HUGE_PAGES "/sys/kernel/mm/transparent_hugepage/"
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

	return read_size_once(&size, HUGE_PAGES "hpage_pmd_size", "", 1);
}

size_t pin_hugetlb_page_size(void)
{
	static _Atomic size_t size;

	return read_size_once(&size, "/proc/meminfo", HUGETLB_KEY, PIN_KIB);
}

const char *pin_why_no_huge_pages(void)
{
	/* With other bits set too, it spares the ranges that ask, as ours do. */
	enum { DISABLED_FOR_ALL = 1 };

	if (prctl(PR_GET_THP_DISABLE, 0UL, 0UL, 0UL, 0UL) == DISABLED_FOR_ALL)
		return "transparent huge pages are turned off for this process by "
		       "PR_SET_THP_DISABLE";
	pin_for_each_line(line, HUGE_PAGES "enabled")
		if (!strstr(line.text, "[never]"))
			return NULL;
	return "transparent huge pages are turned off in " HUGE_PAGES "enabled";
}

static size_t count_hugetlb(size_t page_size, const char *counter, size_t otherwise)
{
	char path[128];

	snprintf(path, sizeof(path), "/sys/kernel/mm/hugepages/hugepages-%zukB/%s_hugepages",
		 page_size / PIN_KIB, counter);
	pin_read_sum(path, PIN_KEYS(""), &otherwise);
	return otherwise;
}

size_t pin_hugetlb_available(size_t page_size)
{
	size_t pages = count_hugetlb(page_size, "free", UINT32_MAX) +
		       count_hugetlb(page_size, "nr_overcommit", 0);

	return page_size * pin_excess(pages, count_hugetlb(page_size, "resv", 0) +
						     count_hugetlb(page_size, "surplus", 0));
}

/* gVisor has none, and yet accepts MAP_HUGETLB. */
const char *pin_why_no_hugetlb(size_t page_size)
{
	const char *reason = NULL;

	if (page_size != 0 && count_hugetlb(page_size, "nr", SIZE_MAX) == SIZE_MAX)
		return "this machine has no hugetlb pages of that size";
	pin_for_each_line(line, "/proc/meminfo") {
		if (strncmp(line.text, HUGETLB_KEY, strlen(HUGETLB_KEY)) == 0)
			return NULL;
		reason = "this kernel has no hugetlb pages";
	}
	return reason;
}
