/* A library. With -DPADDING=N it has N more words of counters. */
static volatile long sink;

#ifdef PADDING
__attribute__((used, retain, section("__llvm_prf_cnts"))) static long padding[PADDING];
#endif

__attribute__((constructor)) void plugin_loaded(void) {
    sink++;
}

__attribute__((destructor)) void plugin_unloaded(void) {
    sink--;
}

void plugin_work(void) {
    sink++;
}
