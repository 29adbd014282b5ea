/* coverage.h - included into every file of a coverage build, so that a process that aborts or
 * skips its exit handlers still writes its counts. */
#if !defined(TEST_COVERAGE_H) && !defined(__cplusplus)
#define TEST_COVERAGE_H

#include <stdlib.h>
#include <unistd.h>

void __gcov_dump(void);

#define abort() (__gcov_dump(), abort())
#define _exit(status) exit(status)

#endif
