/* callbacks.h - the plugin's entry points; pinalloc-plugin.h has their contracts. */
#ifndef PLUGIN_CUDA_CALLBACKS_H
#define PLUGIN_CUDA_CALLBACKS_H

#include <pinalloc-plugin.h>

/* memory.c */
int cuda_allocate(void *user_data, struct pin_range *range);
int cuda_register(void *user_data, struct pin_range *range);
int cuda_give_back(void *user_data, struct pin_range *range); /* undoes either */
int cuda_is_lost(void *user_data, const struct pin_range *range);
uint64_t cuda_current_context(void *user_data);

/* hold.c */
int cuda_hold_begin(void *user_data, uintptr_t work, uintptr_t *token);
int cuda_hold_poll(void *user_data, uintptr_t token);
uint32_t cuda_hold_flags(void *user_data, uintptr_t token);
void cuda_hold_end(void *user_data, uintptr_t token);

#endif
