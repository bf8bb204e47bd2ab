/* For mold. */
#include "spare/spare.h"

SHMPROF_DEFINE_SPARE("aw", 4);
