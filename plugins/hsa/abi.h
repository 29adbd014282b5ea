/* abi.h - ROCr's library and declarations, for the plugins of HSA and HIP. */
#ifndef PLUGIN_HSA_ABI_H
#define PLUGIN_HSA_ABI_H

/* The headers declare hsa_init() without a prototype. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wstrict-prototypes"
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#pragma GCC diagnostic pop

#define ROCR_SONAME "libhsa-runtime64.so.1"

#endif
