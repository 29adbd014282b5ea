/* assert.h - check invariants, in a build that was configured with --enable-debug. */
#ifndef PIN_ASSERT_H
#define PIN_ASSERT_H

#include "base/compiler.h"

#ifdef __clang_analyzer__ /* which reasons from them */
#define PIN_ASSERTS 1
#else
#define PIN_ASSERTS PIN_DEBUG
#endif

/* Always compiled, so that it cannot rot.  Unlike assert(), it does not call malloc. */
#define pin_assert(condition)                        \
	(!PIN_ASSERTS || likely(condition) ? (void)0 \
					   : pin_assertion_failed(#condition, __FILE__, __LINE__))

__attribute__((noreturn, cold)) void pin_assertion_failed(const char *condition, const char *file,
							  int line);

#endif
