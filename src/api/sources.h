/* sources.h - the pools that an allocator draws on, as its traits decide. */
#ifndef PIN_SOURCES_H
#define PIN_SOURCES_H

#include "api/traits.h"
#include "heap/pool.h"

struct pin_sources {
	struct pin_pool *pool;
	struct pin_pool *striped; /* if not NULL, for blocks above `stripe` bytes */
	size_t stripe;
	uint8_t *nearest; /* if not NULL, a pool's index for each node that a thread can run on */
	int node_limit;
};

/* Checks the traits against the machine.  May start the targets, and calls malloc. */
bool pin_sources_find(struct pin_sources *sources, const struct pin_traits *traits,
		      struct pin_error *error);
void pin_sources_drop(struct pin_sources *sources);

struct pin_pool *pin_sources_pick(const struct pin_sources *sources, size_t size);
bool pin_sources_include(const struct pin_sources *sources, const struct pin_pool *pool);

bool pin_pool_has_its_device(const struct pin_pool *pool, struct pin_error *error);

/* Where default_mem_fb gets its memory. */
struct pin_pool *pin_pageable_pool(struct pin_error *error);

#endif
