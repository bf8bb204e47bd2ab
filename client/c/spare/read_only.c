/* For bfd, gold and lld. */
#include "spare/spare.h"

SHMPROF_DEFINE_SPARE("a", 1);
