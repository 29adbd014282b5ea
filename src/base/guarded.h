/* guarded.h - say which lock guards what, for clang's thread-safety analysis to check.
 *
 * Before version 23, clang misreads a guard that unlocks at the end of its scope, or cannot take
 * two locks for one field.  For such a compiler, and for GCC, these are comments. */
#ifndef PIN_GUARDED_H
#define PIN_GUARDED_H

#if defined(__clang__) && __clang_major__ >= 23
#define PIN_ANALYSIS(attribute) __attribute__((attribute))
#else
#define PIN_ANALYSIS(attribute)
#endif

/* For a type. */
#define PIN_LOCKABLE PIN_ANALYSIS(capability("lock"))

/* For a variable or a field.  With two locks, a write needs both and a read needs either. */
#define PIN_GUARDED_BY(...) PIN_ANALYSIS(guarded_by(__VA_ARGS__))

/* For a function.  One that requires a lock has it when it is called and when it returns. */
#define PIN_REQUIRES(...) PIN_ANALYSIS(requires_capability(__VA_ARGS__))
#define PIN_ACQUIRES(lock) PIN_ANALYSIS(acquire_capability(lock))
#define PIN_ACQUIRES_IF_TRUE(lock) PIN_ANALYSIS(try_acquire_capability(true, lock))
#define PIN_RELEASES(lock) PIN_ANALYSIS(release_capability(lock))

/* The function shows at run time that its caller may act as the lock's owner. */
#define PIN_VOUCHES_FOR(lock) PIN_ANALYSIS(assert_capability(lock))

/* The analysis cannot follow the pointers from an extent to its area and on to its pool's lock.  So
 * all the locks of one rank go by one name, which exists only for the analysis, and the function
 * that finds such a lock gives it that name.  The ranks keep a thread from having two of them, and
 * assertions check that it has the right one. */
#define PIN_KNOWN_AS(name) PIN_ANALYSIS(lock_returned(name))

/* Each use says why the analysis cannot follow the function. */
#define PIN_UNCHECKED PIN_ANALYSIS(no_thread_safety_analysis)

#endif
