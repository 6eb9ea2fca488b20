/* A shared object that embeds the static library. It must link, and export nothing of qkiln's or cpu_features'. */

#include <qkiln/qkiln.h>

const char* plug_in_processor(void) { return qkiln_engine_cpu_name(NULL); }
