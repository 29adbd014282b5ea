/* pagesize.h - the sizes of pages, which are known only at run time. */
#ifndef PIN_PAGESIZE_H
#define PIN_PAGESIZE_H

#include "base/compiler.h"

size_t pin_page_size(void);

/* Of transparent huge pages, and of the default hugetlb pages. */
size_t pin_huge_page_size(void);
size_t pin_hugetlb_page_size(void);

/* Why the kernel would not give this process either kind, or NULL if it would. */
const char *pin_why_no_huge_pages(void);
const char *pin_why_no_hugetlb(size_t page_size); /* 0 for the default size */

/* The bytes of hugetlb pages of that size that a new mapping could reserve. */
size_t pin_hugetlb_available(size_t page_size);

#endif
