/* graph.h - tell when a graph, and every executable and launch of it, is gone. */
#ifndef PLUGIN_CUDA_GRAPH_H
#define PLUGIN_CUDA_GRAPH_H

#include "driver.h"

struct graph_watch;

/* For a stream that is capturing.  Gives 0 or an errno value. */
int graph_watch_begin(CUstream stream, struct graph_watch **watch);
bool graph_is_gone(struct graph_watch *watch);
void graph_watch_end(struct graph_watch *watch);

#endif
