/* devices.h - the devices of the stress test: two fake drivers, and plugins that come and go. */
#ifndef TEST_STRESS_DEVICES_H
#define TEST_STRESS_DEVICES_H

#include "support/helpers.h"

/* Starts pinalloc with these of "cuda" and "hsa", the provider first, or with "none". */
void start_devices(const char *plugins);
bool has_drivers(void);

/* A rate of 0 ends the failures. */
void fail_drivers(uint64_t seed, unsigned int permille);
uint64_t driver_failures(void);

/* Whether each driver that `info` names has the range inside one registration. */
bool drivers_cover(const void *address, size_t size, const pin_info_t *info);
size_t provider_bytes(void);
size_t bytes_known_to_devices(void);

/* Device work that is pending from begin_work() to end_work(). */
struct work {
	const char *plugin;
	uintptr_t handle;
};

struct work new_work(bool is_cuda);
void begin_work(const struct work *work);
void end_work(const struct work *work);
void delete_work(const struct work *work);

/* Attaches a guest plugin that only registers, or detaches it if it is attached. */
void toggle_guest(uint64_t choice);
void detach_guests(void);

#endif
