/* core.c - pinalloc._core: NumPy's memory handler over pin_alloc, and the calls that need C.
 *
 * An array owns its block and a reference to its handler, which owns the allocator.  So NumPy's own
 * rules keep both alive for as long as any view.  Nothing here relies on the GIL. */
#include "core.h"

#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <numpy/arrayobject.h>
#include <stdatomic.h>

#define HANDLER "mem_handler"

struct handler {
	PyDataMem_Handler numpys; /* first, as NumPy takes the capsule's pointer for it */
	pin_allocator_t *allocator;
	PyObject *fallback; /* the handler of fb_data */
};

static __thread struct {
	int depth; /* of our calls into the library */
	bool has_failed;
} thread;

/* What the library has said during those, until Python can be told.  A worker may never come to
 * that, so any thread takes them all. */
struct warning {
	struct warning *older;
	char text[];
};

static _Atomic(struct warning *) warnings;

static void on_message(pin_severity_t severity, const char *message, void *unused)
{
	struct warning *warning = severity == PIN_SEVERITY_WARNING && thread.depth > 0
					  ? malloc(sizeof(*warning) + strlen(message) + 1)
					  : NULL;

	(void)unused;
	if (!warning) {
		dprintf(STDERR_FILENO, "pinalloc: %s\n", message);
		return;
	}
	memcpy(warning->text, message, strlen(message) + 1);
	warning->older = atomic_load(&warnings);
	while (!atomic_compare_exchange_weak(&warnings, &warning->older, warning))
		;
}

#if PY_VERSION_HEX < 0x030d0000
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

/* PyGILState_Check() always says yes once the process has had a second interpreter. */
static bool has_gil(void)
{
	PyThreadState *running = PyThreadState_GetUnchecked();

	return running && running == PyGILState_GetThisThreadState();
}

/* NumPy calls some of a handler's functions without the GIL. */
PyThreadState *begin_call(bool may_take_long)
{
	thread.depth++;
	return may_take_long && has_gil() ? PyEval_SaveThread() : NULL;
}

void end_call(PyThreadState *saved)
{
	thread.depth--;
	if (saved)
		PyEval_RestoreThread(saved);
}

static void *note_result(void *block)
{
	thread.has_failed = !block;
	return block;
}

/* The thread's cache is faster than the GIL could be handed over. */
static void *numpy_malloc(void *arg, size_t size)
{
	pin_allocator_t *allocator = ((struct handler *)arg)->allocator;

	return note_result(pin_alloc_cached(1, size ?: 1, allocator)
				   ?: CALL(true, pin_alloc(size ?: 1, allocator)));
}

static void *numpy_calloc(void *arg, size_t count, size_t size)
{
	pin_allocator_t *allocator = ((struct handler *)arg)->allocator;
	size_t bytes;
	void *block = __builtin_mul_overflow(count, size, &bytes)
			      ? NULL
			      : pin_alloc_cached(1, bytes, allocator);

	return note_result(block ? memset(block, 0, bytes)
				 : CALL(true, pin_calloc(count ?: 1, size ?: 1, allocator)));
}

/* With the GIL: NumPy has checked that the array has no views, and no thread may make one now. */
static void *numpy_realloc(void *arg, void *block, size_t size)
{
	struct handler *handler = arg;

	return note_result(CALL(false, pin_realloc(block, size ?: 1, handler->allocator)));
}

static void numpy_free(void *arg, void *block, size_t size)
{
	(void)arg;
	(void)size;
	pin_free(block);
}

static PyObject *downgrade_warning;

static PyObject *issue(struct warning *warning, PyObject *result)
{
	if (!warning)
		return result;
	result = issue(warning->older, result);
	if (result && PyErr_WarnFormat(downgrade_warning, 1, "%s", warning->text) != 0)
		Py_CLEAR(result);
	free(warning);
	return result;
}

PyObject *report_warnings(PyObject *result)
{
	return result && atomic_load(&warnings) ? issue(atomic_exchange(&warnings, NULL), result)
						: result;
}

PyObject *raise_error(int code)
{
	PyObject *text = PyUnicode_DecodeFSDefault(pin_last_error());
	PyObject *arguments = text ? Py_BuildValue("(iO)", code, text) : NULL;

	if (arguments && (code == ENOMEM || code == EINVAL || code == ENOENT))
		PyErr_SetObject(code == ENOMEM ? PyExc_MemoryError : PyExc_ValueError, text);
	else if (arguments)
		PyErr_SetObject(PyExc_OSError, arguments);
	Py_XDECREF(arguments);
	Py_XDECREF(text);
	return NULL;
}

static PyObject *none_unless(int code)
{
	return code ? raise_error(code) : report_warnings(Py_BuildValue(""));
}

/* It is never released, so threads may call it at the same time. */
static _Atomic(PyObject *) when_pinned;

static PyObject *call_when_pinned(PyObject *module, PyObject *function)
{
	(void)module;
	Py_INCREF(function);
	atomic_store(&when_pinned, function);
	Py_RETURN_NONE;
}

/* No array that a device has pinned is handed out before one call of that function has returned. */
static PyObject *announce(PyObject *array)
{
	PyObject *function = atomic_load(&when_pinned);

	if (!function || !array || !PyArray_Check(array) ||
	    pin_state(PyArray_DATA((PyArrayObject *)array)) != PIN_STATE_DEVICE)
		return array;
	PyObject *result = PyObject_CallNoArgs(function);

	if (result)
		atomic_store(&when_pinned, NULL);
	else
		Py_CLEAR(array);
	Py_XDECREF(result);
	return array;
}

/* Calls numpy.empty or its like, with the handler in force.  `self` is the pair of them. */
static PyObject *create(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
	PyObject *previous = PyDataMem_SetHandler(PyTuple_GET_ITEM(self, 0));
	PyObject *type, *value, *traceback;

	if (!previous)
		return NULL;
	thread.has_failed = false;
	PyObject *array =
		PyObject_Vectorcall(PyTuple_GET_ITEM(self, 1), args, (size_t)count, names);

	PyErr_Fetch(&type, &value, &traceback);
	PyObject *ours = PyDataMem_SetHandler(previous);

	Py_DECREF(previous);
	if (!ours)
		Py_CLEAR(array);
	Py_XDECREF(ours);
	if (type)
		PyErr_Restore(type, value, traceback);
	return !array && thread.has_failed ? raise_error(ENOMEM) : announce(report_warnings(array));
}

static PyObject *bind(PyObject *module, PyObject *pair)
{
	static PyMethodDef method = { "create", (PyCFunction)(void (*)(void))create,
				      METH_FASTCALL | METH_KEYWORDS,
				      "As NumPy's function of this name, in pinned memory." };

	(void)module;
	return PyArg_ParseTuple(pair, "OO", &(PyObject *){ NULL }, &(PyObject *){ NULL })
		       ? PyCFunction_New(&method, pair)
		       : NULL;
}

static void destroy_handler(struct handler *handler)
{
	pin_destroy_allocator(handler->allocator);
	Py_XDECREF(handler->fallback);
	free(handler);
}

static void destroy_capsule(PyObject *capsule)
{
	destroy_handler(PyCapsule_GetPointer(capsule, HANDLER));
}

/* The traits come as the bytes of their array.  With none it is the default allocator's handler. */
static PyObject *new_handler(PyObject *module, PyObject *args)
{
	pin_trait_t traits[MOST_TRAITS];
	const char *bytes;
	Py_ssize_t size;
	PyObject *fallback;

	(void)module;
	if (!PyArg_ParseTuple(args, "z#O", &bytes, &size, &fallback))
		return NULL;
	const struct handler *next =
		fallback == Py_None ? NULL : PyCapsule_GetPointer(fallback, HANDLER);
	int count = (int)((size_t)size / sizeof(*traits));

	if (PyErr_Occurred() || (size_t)size >= sizeof(traits))
		return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "too many traits");
	struct handler *handler = calloc(1, sizeof(*handler));

	if (!handler)
		return PyErr_NoMemory();
	handler->numpys = (PyDataMem_Handler){
		"pinalloc", 1, { handler, numpy_malloc, numpy_calloc, numpy_realloc, numpy_free }
	};
	if (bytes)
		memcpy(traits, bytes, (size_t)size);
	if (next) {
		traits[count++] = (pin_trait_t){ PIN_ATK_FB_DATA, (uintptr_t)next->allocator };
		handler->fallback = fallback;
		Py_INCREF(fallback);
	}
	int code =
		bytes ? CALL(true,
			     (handler->allocator = pin_init_allocator(count, traits)) ? 0 : errno)
		      : 0;
	PyObject *capsule =
		code ? raise_error(code) : PyCapsule_New(handler, HANDLER, destroy_capsule);

	if (!capsule)
		destroy_handler(handler);
	return report_warnings(capsule);
}

static PyObject *set_handler(PyObject *module, PyObject *capsule)
{
	(void)module;
	return PyCapsule_GetPointer(capsule, HANDLER) ? PyDataMem_SetHandler(capsule) : NULL;
}

/* Gives the address of a handler's allocator, which from now on is never destroyed. */
static PyObject *keep_allocator(PyObject *module, PyObject *capsule)
{
	const struct handler *handler = PyCapsule_GetPointer(capsule, HANDLER);

	(void)module;
	if (!handler)
		return NULL;
	Py_INCREF(capsule);
	return PyLong_FromVoidPtr(handler->allocator);
}

/* Issues the warnings that wait, and gives the cause of this thread's last failure, or None. */
static PyObject *catch_up(PyObject *module, PyObject *unused)
{
	PyObject *cause =
		thread.has_failed ? PyUnicode_DecodeFSDefault(pin_last_error()) : Py_BuildValue("");

	(void)module;
	(void)unused;
	thread.has_failed = false;
	return report_warnings(cause);
}

static PyObject *state(PyObject *module, PyObject *address)
{
	void *pointer = PyLong_AsVoidPtr(address);

	(void)module;
	return PyErr_Occurred() ? NULL : PyLong_FromLong(pin_state(pointer));
}

static PyObject *set_registered(PyObject *module, PyObject *args)
{
	unsigned long long address;
	Py_ssize_t size;
	int is_on;

	(void)module;
	if (!PyArg_ParseTuple(args, "Knp", &address, &size, &is_on))
		return NULL;
	return none_unless(
		CALL(true, (is_on ? pin_register : pin_unregister)((void *)address, (size_t)size)));
}

static PyObject *hold(PyObject *module, PyObject *args)
{
	unsigned long long address;
	unsigned long long work;
	const char *plugin;

	(void)module;
	if (!PyArg_ParseTuple(args, "KsK", &address, &plugin, &work))
		return NULL;
	return none_unless(CALL(true, pin_hold_device((void *)address, plugin, work)));
}

static PyObject *wait_holds(PyObject *module, PyObject *unused)
{
	(void)module;
	(void)unused;
	return none_unless(CALL(true, pin_wait_holds()));
}

static PyObject *reserve(PyObject *module, PyObject *args)
{
	Py_ssize_t size;
	PyObject *capsule;

	(void)module;
	if (!PyArg_ParseTuple(args, "nO", &size, &capsule))
		return NULL;
	const struct handler *handler = PyCapsule_GetPointer(capsule, HANDLER);

	return handler ? none_unless(CALL(true, pin_reserve((size_t)size, handler->allocator)))
		       : NULL;
}

static PyObject *configure(PyObject *module, PyObject *args)
{
	const char *settings;

	(void)module;
	return PyArg_ParseTuple(args, "s", &settings)
		       ? none_unless(CALL(true, pin_configure(settings)))
		       : NULL;
}

static PyObject *tuple_of(const char *const names[], int count)
{
	PyObject *tuple = PyTuple_New(count);

	for (int i = 0; tuple && i < count; i++)
		if (PyTuple_SetItem(tuple, i, PyUnicode_DecodeFSDefault(names[i])) != 0 ||
		    PyErr_Occurred())
			Py_CLEAR(tuple);
	return tuple;
}

static PyObject *query(PyObject *module, PyObject *address)
{
	static const char *const methods[] = { [PIN_METHOD_MLOCK] = "mlock",
					       [PIN_METHOD_REGISTER] = "register",
					       [PIN_METHOD_DRIVER] = "driver" };
	pin_info_t info = { .struct_size = sizeof(info) };
	void *pointer = PyLong_AsVoidPtr(address);

	(void)module;
	if (PyErr_Occurred())
		return NULL;
	int code = pin_query(pointer, &info);

	return code ? raise_error(code)
		    : Py_BuildValue("(NnNniziizNN)", PyLong_FromVoidPtr(info.block),
				    (Py_ssize_t)info.block_size, PyLong_FromVoidPtr(info.region),
				    (Py_ssize_t)info.region_size, info.state, methods[info.method],
				    info.node, info.holds, info.provider,
				    tuple_of(info.plugins, info.plugin_count),
				    tuple_of(info.refused, info.refused_count));
}

static PyObject *device_count(PyObject *module, PyObject *unused)
{
	(void)module;
	(void)unused;
	return report_warnings(PyLong_FromLong(CALL(true, pin_device_count())));
}

static PyObject *trim(PyObject *module, PyObject *unused)
{
	(void)module;
	(void)unused;
	return report_warnings(PyLong_FromSize_t(CALL(true, pin_trim())));
}

static PyObject *stats(PyObject *module, PyObject *unused)
{
	pin_stats_t now = { .struct_size = sizeof(now) };
	int code = CALL(true, pin_get_stats(&now));

	(void)module;
	(void)unused;
	return code ? raise_error(code)
		    : report_warnings(PyBytes_FromStringAndSize(
			      (const char *)&now.live_bytes,
			      sizeof(now) - offsetof(pin_stats_t, live_bytes)));
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
	static PyMethodDef functions[] = { { "bind", bind, METH_VARARGS, NULL },
					   { "new_handler", new_handler, METH_VARARGS, NULL },
					   { "set_handler", set_handler, METH_O, NULL },
					   { "keep_allocator", keep_allocator, METH_O, NULL },
					   { "call_when_pinned", call_when_pinned, METH_O, NULL },
					   { "catch_up", catch_up, METH_NOARGS, NULL },
					   { "state", state, METH_O, NULL },
					   { "set_registered", set_registered, METH_VARARGS, NULL },
					   { "hold", hold, METH_VARARGS, NULL },
					   { "wait_holds", wait_holds, METH_NOARGS, NULL },
					   { "reserve", reserve, METH_VARARGS, NULL },
					   { "configure", configure, METH_VARARGS, NULL },
					   { "query", query, METH_O, NULL },
					   { "device_count", device_count, METH_NOARGS, NULL },
					   { "trim", trim, METH_NOARGS, NULL },
					   { "stats", stats, METH_NOARGS, NULL },
					   { NULL, NULL, 0, NULL } };
	static PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "pinalloc._core",
					  .m_size = -1, .m_methods = functions };

	import_array();
	PyObject *module = PyModule_Create(&definition);

#ifdef Py_GIL_DISABLED
	if (module)
		PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
	downgrade_warning = PyErr_NewExceptionWithDoc("pinalloc.DowngradeWarning",
						      "Memory is less than what was asked for.",
						      PyExc_RuntimeWarning, NULL);
	PyObject *segment_type = PyType_FromSpec(&segment_spec);

	if (!module || !downgrade_warning || !segment_type ||
	    PyObject_SetAttrString(module, "Segment", segment_type) != 0 ||
	    PyObject_SetAttrString(module, "DowngradeWarning", downgrade_warning) != 0 ||
	    PyModule_AddStringConstant(module, "version", pin_version()) != 0)
		Py_CLEAR(module);
	else
		pin_set_handler(on_message, NULL);
	return module;
}
