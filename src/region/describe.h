/* describe.h - what a user may ask of a region.  None of it calls a driver. */
#ifndef PIN_DESCRIBE_H
#define PIN_DESCRIBE_H

#include "region/region.h"

/* Fills in what `info` says of the region. */
void pin_region_describe(const struct pin_region *region, pin_info_t *info)
	PIN_REQUIRES(pin_regions_lock);

/* What the plugin, or with a null name the first that does, knows of a region if there is one. */
const struct pin_range *pin_region_range(const struct pin_region *region, const char *plugin)
	PIN_REQUIRES(pin_regions_lock);

/* The same with no lock.  False if the plugin does not know the region, or that is changing. */
bool pin_region_view(const struct pin_region *region, const char *plugin, struct pin_view *view);

#endif
