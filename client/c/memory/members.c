#include "memory/members.h"

/* The entry's body has `size` bytes, and is addressed from its end. A member is ready only when all
 * the earlier ones are, so a kill leaves a list that a later child can go on with. Returns how many
 * were missing. */
static size_t write_missing(const struct shmprof_module *module, struct shmprof_entry *entry,
                            uint64_t size, uint64_t earlier_runs) {
    const struct shmprof_bundle *bundle = module->bundle;
    uint8_t *end = (uint8_t *)(entry + 1) + size;
    uint8_t *list = end - member_list_size(&bundle->room);
    const uint8_t *own_end = module->dynamic.body + module->dynamic.body_size;
    const size_t step = sizeof(struct shmprof_member);
    const size_t ready_at = offsetof(struct shmprof_member, is_ready);
    size_t present = bundle->used.members;
    while (present && !load_relaxed(list + (present - 1) * step + ready_at))
        present--;
    for (size_t number = present; number < bundle->used.members; number++) {
        struct shmprof_member member = members_of(module)[number];
        member.earlier_runs = earlier_runs;
        if (member.text <= size)
            copy_bytes(end - member.text, own_end - member.text,
                       (size_t)member.path_size + member.manifest_size);
        copy_bytes(list + number * step, &member, ready_at);
        store_release(list + number * step + ready_at, 1); /* readers look at this first */
    }
    return bundle->used.members - present;
}

void shmprof_members_describe(const struct shmprof_module *bundle, struct shmprof_entry *entry,
                              uint64_t start, bool with_text) {
    const struct shmprof_room *room = &bundle->bundle->room;
    uint64_t size = with_text ? bundle->dynamic.body_size : member_list_size(room);
    entry->manifest = start + sizeof *entry;
    entry->manifest_size = size;
    copy_bytes((char *)(entry + 1) + size - sizeof room->members, &room->members,
               sizeof room->members);
    write_missing(bundle, entry, size, 0);
}

void shmprof_members_update(const struct shmprof_module *bundle) {
    struct shmprof_entry *entry = bundle->place.entry;
    if (!entry || !bundle->process->region.header)
        return;
    uint64_t size = load_relaxed(&entry->manifest_size);
    if (size < member_list_size(&bundle->bundle->room) ||
        (char *)bundle->place.live < (char *)(entry + 1) ||
        size > distance(entry + 1, bundle->place.live))
        return;
    uint64_t earlier_runs = entry->more_runs - !!(entry->flags & SHMPROF_ENTRY_CONTINUED);
    size_t added = write_missing(bundle, entry, size, earlier_runs);
    if (added)
        fetch_add(&bundle->process->region.header->late_members, added);
}
