/* new.h - the part of the family's test that is written in C++. */
#ifndef TEST_PRELOAD_NEW_H
#define TEST_PRELOAD_NEW_H

#ifdef __cplusplus
extern "C" {
#endif

/* Returns what went wrong, or NULL. */
const char *try_new_and_delete(void);

#ifdef __cplusplus
}
#endif

#endif
