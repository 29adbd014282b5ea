/* core.h - what the files of pinalloc._core share. */
#ifndef PINALLOC_PYTHON_CORE_H
#define PINALLOC_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <pinalloc.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

PyThreadState *begin_call(bool may_take_long);
void end_call(PyThreadState *saved);

/* Calls the library: without the GIL if that may take long, and keeping its warnings for Python. */
#define CALL(may_take_long, call)                                 \
	({                                                        \
		PyThreadState *saved = begin_call(may_take_long); \
		__auto_type result = (call);                      \
		end_call(saved);                                  \
		result;                                           \
	})

/* Passes `result` on, unless a warning has been made an error. */
PyObject *report_warnings(PyObject *result);

/* With the library's words for its last failure. */
PyObject *raise_error(int code);

enum { MOST_TRAITS = 32 };

extern PyType_Spec segment_spec;

#pragma GCC visibility pop

#endif
