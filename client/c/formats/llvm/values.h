/* This module's value profiles and first-call order, which take the stock runtime's place. */
#ifndef SHMPROF_LLVM_VALUES_H
#define SHMPROF_LLVM_VALUES_H

#include "core/sys.h"

/* Shows the table's values to the stock runtime, for the file that it is about to write. */
HIDDEN void shmprof_llvm_export_values(void);

#endif
