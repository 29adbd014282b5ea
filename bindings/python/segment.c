/* segment.c - pinalloc._core.Segment: a pin_segment_t with the buffer protocol.
 *
 * Only the end of the object closes it.  NumPy and PyTorch keep a reference to a buffer's owner,
 * but give the buffer itself back at once, so a method could not tell that it is still in use. */
#include "core.h"

struct segment {
	PyObject base;
	pin_segment_t *handle;
	int is_read_only;
};

static pin_segment_t *handle_of(PyObject *self)
{
	return ((struct segment *)self)->handle;
}

static int convert_path(PyObject *given, void *bytes)
{
	return given == Py_None ? 1 : PyUnicode_FSConverter(given, bytes);
}

/* A missing file is no bad value, but FileNotFoundError. */
static PyObject *raise_for_file(int code)
{
	PyObject *arguments =
		code == ENOENT
			? Py_BuildValue("(iN)", code, PyUnicode_DecodeFSDefault(pin_last_error()))
			: NULL;

	if (!arguments)
		return raise_error(code);
	PyErr_SetObject(PyExc_OSError, arguments);
	Py_DECREF(arguments);
	return NULL;
}

static PyObject *open_segment(PyTypeObject *type, PyObject *args, PyObject *names)
{
	pin_trait_t traits[MOST_TRAITS];
	PyObject *path = NULL;
	Py_ssize_t size, traits_size;
	const char *bytes;
	int is_read_only;

	(void)names;
	if (!PyArg_ParseTuple(args, "O&ny#p", convert_path, &path, &size, &bytes, &traits_size,
			      &is_read_only))
		return NULL;
	struct segment *self = (size_t)traits_size > sizeof(traits)
				       ? (void *)PyErr_Format(PyExc_ValueError, "too many traits")
				       : (void *)type->tp_alloc(type, 0);
	const char *name = path ? PyBytes_AS_STRING(path) : NULL;
	int count = (int)((size_t)traits_size / sizeof(*traits));
	int code = 0;

	if (self) {
		memcpy(traits, bytes, (size_t)traits_size);
		self->is_read_only = is_read_only;
		code = CALL(true,
			    (self->handle = pin_segment_open(name, (size_t)size, count, traits))
				    ? 0
				    : errno);
	}
	Py_XDECREF(path);
	if (code == 0)
		return report_warnings((PyObject *)self);
	Py_DECREF(self);
	return raise_for_file(code);
}

static void close_segment(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);
	PyThreadState *saved = begin_call(true);

	pin_segment_close(handle_of(self));
	end_call(saved);
	type->tp_free(self);
	Py_DECREF(type);
}

static Py_ssize_t length(PyObject *self)
{
	return (Py_ssize_t)pin_segment_size(handle_of(self));
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
	return PyBuffer_FillInfo(view, self, pin_segment_base(handle_of(self)), length(self),
				 ((struct segment *)self)->is_read_only, flags);
}

static PyObject *get_pinned(PyObject *self, void *unused)
{
	(void)unused;
	return PyLong_FromSize_t(pin_segment_pinned(handle_of(self)));
}

static PyObject *wait_for(PyObject *self, PyObject *given)
{
	size_t bytes = PyLong_AsSize_t(given);

	if (PyErr_Occurred())
		return NULL;
	int code = CALL(true, pin_segment_wait(handle_of(self), bytes));

	return code ? raise_error(code) : report_warnings(Py_BuildValue(""));
}

static PyMethodDef methods[] = { { "_wait", wait_for, METH_O, NULL }, { NULL, NULL, 0, NULL } };

static PyGetSetDef members[] = { { "pinned", get_pinned, NULL,
				   "How many bytes, from the start, are pinned so far.", NULL },
				 { NULL, NULL, NULL, NULL, NULL } };

static PyType_Slot slots[] = { { Py_tp_new, open_segment },
			       { Py_tp_dealloc, close_segment },
			       { Py_sq_length, length },
			       { Py_bf_getbuffer, get_buffer },
			       { Py_tp_methods, methods },
			       { Py_tp_getset, members },
			       { 0, NULL } };

PyType_Spec segment_spec = { .name = "pinalloc._core.Segment",
			     .basicsize = sizeof(struct segment),
			     .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
			     .slots = slots };
