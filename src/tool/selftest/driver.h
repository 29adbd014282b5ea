/* driver.h - a driver, used as a program would use it, behind pinalloc's back.
 *
 * It has one device open, with one stream and one buffer of LARGEST_COPY bytes.  Every call gives
 * up on failure.  A null member is something that this driver cannot do. */
#ifndef PIN_SELFTEST_DRIVER_H
#define PIN_SELFTEST_DRIVER_H

#include "tool/selftest/trial.h"

/* Too large to share a region with the small blocks. */
#define LARGEST_COPY (9 * PIN_MIB)

enum pinning { NOT_PINNED, PARTLY_PINNED, PINNED, CANNOT_TELL };

struct driver {
	const char *name;
	const char *provider;  /* the plugin that supplies the memory, if not its own */
	const char *why_not;   /* of the null members */
	const char *why_blind; /* of CANNOT_TELL */

	void (*load)(void); /* before pinalloc starts */
	void (*open)(void); /* does nothing the second time */
	void (*describe)(char *text, size_t size);

	enum pinning (*ask)(const void *address, size_t size);
	void *(*device_pointer)(void *address);

	/* The program's own host memory, of LARGEST_COPY bytes, and its own registration. */
	void *(*allocate)(void);
	void (*pin)(void *address, size_t size);
	void (*unpin)(void *address, size_t size);

	/* These queue copies between the buffer and any host memory, and wait for them. */
	void (*send)(void *host, size_t size);
	void (*fetch)(void *host, size_t size);
	void (*finish)(void);
	void (*fetch_now)(void *host, size_t size); /* the synchronous call */

	/* Moves to another device, or back.  False if no other can be used. */
	bool (*switch_device)(bool away);

	/* Nothing that is queued after stall() runs before resume(), which returns false if the
	 * stall ended by itself because some call was waiting for it. */
	void (*stall)(void);
	bool (*resume)(void);
	bool (*is_idle)(void);
	int (*hold)(const void *block); /* on the capturing stream, if there is one */
	bool hold_is_work; /* of the stream, which is still busy with it when the hold ends */

	void (*begin_capture)(void);
	void (*end_capture)(void);

	/* Both of the first two leave the device open again. */
	void (*reset)(void);
	void (*destroy_context)(void);
	void (*create_context)(void);
	void (*enter_green_context)(void);
	bool reset_destroys_allocations;
};

extern const struct driver cuda_driver, hsa_driver, hip_driver, kernel_driver, unknown_driver;

/* The default plugins, in the library's order; ends with NULL. */
extern const struct driver *const known_drivers[];

/* Tells the checks of this process whom they judge. */
void use_subject(struct subject *chosen);

/* A gate stalls a stream from a host function.  It gives way after a while, so that a call which
 * waits for the stream is noticed and does not hang. */
void close_gate(double seconds);
void wait_at_gate(void *unused);
bool open_gate(void); /* false if it had given way */

#endif
