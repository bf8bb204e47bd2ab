/* Packing a process's Python files and named counters into bundles, so that a fork maps a few
 * modules and not thousands. memory/members.h has a bundle's layout.
 *
 * The first few stand alone, and each bundle is four times as large as all before it, up to 8 MiB.
 * To the rest of the library a bundle is one more module, and to the daemon each member is one.
 *
 * Only the process that made a bundle adds members to it. So the children that share a seat always
 * agree on where a member lies. The caller holds the lock. */
#ifndef SHMPROF_BUNDLE_H
#define SHMPROF_BUNDLE_H

#include "core/state.h"

/* The member with the module's manifest, or NULL. */
HIDDEN struct shmprof_module *shmprof_bundle_find(const struct shmprof_module *bundle,
                                                  const struct shmprof_module *module);

/* Makes a member like `module`, which is not in the process's list and has not counted. It gets
 * `sites` columns of a value table. A new bundle is added to that list, and has no entry yet.
 * Returns NULL if the module is to stand alone. */
HIDDEN struct shmprof_module *shmprof_bundle_add(const struct shmprof_module *module, size_t sites,
                                                 struct shmprof_module **new_bundle);

#endif
