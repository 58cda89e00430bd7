// jemalloc's options. Freed memory goes back to the system within a second, idle or not. With few
// arenas, the buffers that one thread frees serve the next.
extern "C" {
const char* malloc_conf = "background_thread:true,dirty_decay_ms:1000,muzzy_decay_ms:0,narenas:4";
}
