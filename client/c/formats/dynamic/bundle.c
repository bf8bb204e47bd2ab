#include "formats/dynamic/bundle.h"

#include "core/text.h"
#include "formats/format.h"
#include "memory/members.h"
#include "memory/table.h"

/* So many modules of a format stand alone, since a bundle would save them nothing. */
#define FEW 4
/* A new bundle holds this many times what the process has so far, up to MOST_BYTES. */
#define GROWTH 4
#define MOST_BYTES (8 << 20)

#define for_each_own(other, module)                                                                \
    for_each_module (other, (module)->process)                                                     \
        if (is_dynamic(other) && other->maker == (module)->maker &&                                \
            shmprof_equal(other->dynamic.format, (module)->dynamic.format))

struct shmprof_module *shmprof_bundle_find(const struct shmprof_module *bundle,
                                           const struct shmprof_module *module) {
    const struct shmprof_member *members = members_of(bundle);
    for (size_t i = 0; i < bundle->bundle->used.members; i++)
        if (same_bytes(members[i].key, module->claim.key, SHMPROF_KEY_SIZE))
            return &bundle->bundle->modules[i];
    return NULL;
}

static struct shmprof_room room_of(const struct shmprof_module *module, size_t sites) {
    return (struct shmprof_room){1, module->dynamic.words, sites,
                                 shmprof_length(module->path) + module->claim.manifest_size};
}

static struct shmprof_room sum(struct shmprof_room a, struct shmprof_room b) {
    return (struct shmprof_room){a.members + b.members, a.words + b.words, a.sites + b.sites,
                                 a.text + b.text};
}

static uint64_t bytes_of(struct shmprof_room room) {
    return member_list_size(&room) + room.words * sizeof(uint64_t) + room.text +
           room.sites * SHMPROF_BUNDLE_ROWS * sizeof(struct shmprof_slot);
}

static bool fits(const struct shmprof_bundle *bundle, struct shmprof_room more) {
    struct shmprof_room all = sum(bundle->used, more);
    return all.members <= bundle->room.members && all.words <= bundle->room.words &&
           all.sites <= bundle->room.sites && all.text <= bundle->room.text;
}

/* The proportions are those of the members so far. Only pages that come into use take memory. */
static struct shmprof_room next_room(struct shmprof_room so_far, struct shmprof_room first,
                                     uint64_t page_size) {
    uint64_t now = bytes_of(so_far), then = smaller(GROWTH * now, MOST_BYTES);
    struct shmprof_room room =
        sum(first, (struct shmprof_room){so_far.members * then / now, so_far.words * then / now,
                                         so_far.sites * then / now, so_far.text * then / now});
    room.words = round_up(room.words, page_size / sizeof(uint64_t));
    room.text = round_up(room.text, sizeof(uint64_t));
    return room;
}

/* Its key stands for its list of members, which no other process can have made. */
static void claim(struct shmprof_module *bundle, const struct shmprof_module *first) {
    uint64_t key[2];
    copy_bytes(key, first->claim.key, sizeof key);
    key[0] = SHMPROF_BUNDLE_MAGIC;
    key[1] ^= first->maker;
    copy_bytes(bundle->claim.key, key, sizeof key);
    struct shmprof_packer measure = {NULL, 0, 0, NULL};
    shmprof_format_manifest(bundle, &measure);
    bundle->claim.manifest_size = measure.size;
    bundle->has_claim = true;
}

/* One mapping has the words, the module, its body and the members' modules. */
static struct shmprof_module *make(const struct shmprof_module *first, struct shmprof_room room) {
    size_t body_size = room.text + member_list_size(&room);
    size_t mapped = room.words * sizeof(uint64_t) + sizeof *first + body_size +
                    sizeof(struct shmprof_bundle) + room.members * sizeof *first;
    uint64_t *words = sys_allocate(mapped, MAP_PRIVATE);
    if (!words)
        return NULL;
    struct shmprof_module *module = (struct shmprof_module *)(words + room.words);
    struct shmprof_dynamic *dynamic = &module->dynamic;
    module->self = module;
    module->format = FORMAT_DYNAMIC;
    module->process = first->process;
    module->path = dynamic->format + sizeof dynamic->format - 1; /* an empty string */
    module->maker = first->maker;
    copy_bytes(dynamic, &first->dynamic, sizeof *dynamic);
    dynamic->body = (uint8_t *)(module + 1);
    dynamic->body_size = body_size;
    dynamic->words = room.words;
    dynamic->sites = room.sites;
    dynamic->mapped = mapped;
    module->bundle = (struct shmprof_bundle *)(dynamic->body + body_size);
    module->bundle->room = room;
    copy_bytes(members_of(module) + room.members, &room.members, sizeof room.members);
    module->spans[0] =
        (struct shmprof_span){words, words + room.words, dynamic->segment, RULE_SUM, 0};
    shmprof_format_prepare(module);
    module->table.rows = SHMPROF_BUNDLE_ROWS;
    if (room.sites && !shmprof_table_open(module)) {
        sys_free(words, mapped);
        return NULL;
    }
    claim(module, first);
    return module;
}

static struct shmprof_module *join(struct shmprof_module *bundle,
                                   const struct shmprof_module *module, size_t sites) {
    struct shmprof_room *used = &bundle->bundle->used;
    size_t path_size = shmprof_length(module->path);
    uint8_t *text = bundle->dynamic.body + used->text;
    copy_bytes(text, module->path, path_size);
    struct shmprof_packer packer = {text + path_size, module->claim.manifest_size, 0, NULL};
    shmprof_format_manifest(module, &packer);
    struct shmprof_member *record = members_of(bundle) + used->members;
    *record = (struct shmprof_member){.word = (uint32_t)used->words,
                                      .words = (uint32_t)module->dynamic.words,
                                      .site = (uint32_t)used->sites,
                                      .sites = (uint32_t)sites,
                                      .text = (uint32_t)(bundle->dynamic.body_size - used->text),
                                      .manifest_size = (uint32_t)packer.size,
                                      .path_size = (uint16_t)path_size,
                                      .is_ready = 1};
    copy_bytes(record->key, module->claim.key, sizeof record->key);

    /* Those who count in it need its words, its table, and the body, which ends its manifest. */
    struct shmprof_module *member = &bundle->bundle->modules[used->members];
    member->process = module->process;
    member->claim = module->claim;
    copy_bytes(&member->dynamic, &module->dynamic, sizeof member->dynamic);
    member->dynamic.body = packer.buffer + packer.size - module->dynamic.body_size;
    member->spans[0].start = bundle->spans[0].start + used->words;
    member->table.slots = sites ? bundle->table.slots + used->sites : NULL;
    member->table.sites = sites;
    member->table.rows = SHMPROF_BUNDLE_ROWS;
    member->row_length = (uint32_t)bundle->table.sites;
    *used = sum(*used, room_of(module, sites));
    shmprof_members_update(bundle);
    return member;
}

/* The next child in a seat may want other modules, and a supplied region has no room to spare. A
 * fork must be handled by a copy that knows bundles, for as long as the process lives. */
static bool may_bundle(const struct shmprof_process *process) {
    return !(process->region.header && (process->region.is_seated || process->region.supplied)) &&
           process->fork_handler && process->fork_handler->keeps_bundles;
}

struct shmprof_module *shmprof_bundle_add(const struct shmprof_module *module, size_t sites,
                                          struct shmprof_module **new_bundle) {
    struct shmprof_room wanted = room_of(module, sites), so_far = wanted;
    if (!may_bundle(module->process) || bytes_of(wanted) > MOST_BYTES ||
        shmprof_length(module->path) >= SHMPROF_PATH_SIZE)
        return NULL;
    for_each_own (other, module) {
        if (other->bundle && fits(other->bundle, wanted))
            return join(other, module, sites);
        so_far = sum(so_far, other->bundle ? other->bundle->used : wanted);
    }
    if (so_far.members <= FEW ||
        !(*new_bundle = make(module, next_room(so_far, wanted, module->process->page_size))))
        return NULL;
    struct shmprof_module **last = &module->process->modules;
    while (*last)
        last = &(*last)->next;
    *last = *new_bundle;
    return join(*new_bundle, module, sites);
}
