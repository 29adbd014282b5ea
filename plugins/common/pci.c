/* pci.c - ask sysfs which NUMA node a PCI device is attached to. */
#include "common.h"

#include <stdio.h>
#include <stdlib.h>

enum { DOMAIN, BUS, DEVICE, FUNCTION, FIELD_COUNT };

/* Drivers pad the fields differently from sysfs, so they are parsed and printed again. */
static bool parse_address(const char *address, unsigned long fields[FIELD_COUNT])
{
	static const char separators[FIELD_COUNT] = "::.";

	for (int i = 0; i < FIELD_COUNT; i++) {
		char *end;

		fields[i] = strtoul(address, &end, 16);
		if (end == address || *end != separators[i])
			return false;
		address = end + 1;
	}
	return true;
}

int plugin_pci_node(const char *address)
{
	unsigned long fields[FIELD_COUNT];
	char path[128];
	char text[16];

	if (!parse_address(address, fields))
		return -1;
	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%04lx:%02lx:%02lx.%lx/numa_node",
		 fields[DOMAIN], fields[BUS], fields[DEVICE], fields[FUNCTION]);
	return plugin_read_file(path, text, sizeof(text)) ? (int)strtol(text, NULL, 10) : -1;
}
