/* A bundle is a dynamic module whose words and value table are shared out among its members. Its
 * body describes them, as shmprof_protocol.h shows, and only grows. So a copy of the library that
 * knows no bundles can still move one, body and all. The caller holds the lock. */
#ifndef SHMPROF_MEMBERS_H
#define SHMPROF_MEMBERS_H

#include "core/state.h"

/* What a bundle has room for, or what members take. */
struct shmprof_room {
    uint64_t members, words, sites;
    uint64_t text; /* bytes of paths and manifests */
};

struct shmprof_bundle {
    struct shmprof_room room, used;
    struct shmprof_module modules[]; /* those of its members, which are in no process's list */
};

/* The bytes of a body without its text. */
static inline size_t member_list_size(const struct shmprof_room *room) {
    return room->members * sizeof(struct shmprof_member) + sizeof room->members;
}

static inline struct shmprof_member *members_of(const struct shmprof_module *bundle) {
    return (struct shmprof_member *)(bundle->dynamic.body + bundle->bundle->room.text);
}

/* Gives a new entry the bundle's body, or only its list. `start` is the entry's offset. */
HIDDEN void shmprof_members_describe(const struct shmprof_module *bundle,
                                     struct shmprof_entry *entry, uint64_t start, bool with_text);

/* Adds the members that the bundle's entry lacks. They are new in the entry's latest run. */
HIDDEN void shmprof_members_update(const struct shmprof_module *bundle);

#endif
