/* coverage.h - included into every file of a coverage build, so that a process that aborts or
 * skips its exit handlers still writes its counts. */
#if !defined(TEST_COVERAGE_H) && !defined(__cplusplus)
#define TEST_COVERAGE_H

#include <stdlib.h>
#include <unistd.h>

void __gcov_dump(void);

#define abort() (__gcov_dump(), abort())

/* Only exit() reaches the counts of every library, but the product must skip its handlers. */
#ifdef TEST_BUILD_DIR
#define _exit(status) exit(status)
#else
#define _exit(status) (__gcov_dump(), _exit(status))
#endif

#endif
