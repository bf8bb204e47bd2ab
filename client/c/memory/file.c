#include "memory/file.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include "core/descriptor.h"
#include "core/log.h"
#include "core/text.h"
#include "memory/size.h"

#define MOST_BYTES ((uint64_t)UINT32_MAX * SHMPROF_ENTRY_ALIGNMENT)
#define STAT_BLOCK 512 /* the unit of st_blocks */

void shmprof_region_describe(const struct shmprof_process *process, struct shmprof_region *region) {
    copy_bytes(region->header->name, process->name, shmprof_length(process->name) + 1);
    copy_bytes(region->header->labels, process->labels, shmprof_length(process->labels) + 1);
}

static int write_header(struct shmprof_process *process, struct shmprof_region *region) {
    struct shmprof_header *header = region->header;
    uint64_t unused = 0;
    if ((region->is_sparse = process->has_areas))
        sys_keep_sparse(header, region->size);
    if (!compare_swap(&header->magic, &unused, SHMPROF_REGION_MAGIC)) {
        uint64_t pid = (uint64_t)sys(getpid, 0);
        region->resumed = !process->started && unused == SHMPROF_REGION_MAGIC &&
                          compare_swap(&header->released_by, &pid, 0);
        if (region->resumed)
            return 0;
        shmprof_region_close(region);
        return shmprof_fail(process, -EBUSY,
                            "the region is in use or holds other data: give each process a new, "
                            "zeroed one");
    }
    if (region->supplied)
        zero_words(&header->version, header_space(process->page_size) - sizeof header->magic);
    header->pid = (uint32_t)sys(getpid, 0);
    header->size = file_size(region);
    header->used = header_space(process->page_size);
    shmprof_region_describe(process, region);
    /* This publishes the header. RegionReader.header ignores it while the version is 0. */
    store_release(&header->version, SHMPROF_REGION_VERSION);
    return 0;
}

static int too_small(const struct shmprof_process *process, uint64_t size, uint64_t needed) {
    return shmprof_fail(process, -ENOSPC,
                        "the region has %lu bytes and needs %lu: size it with "
                        "shmprof_region_size() or `shmprof size`",
                        size, needed);
}

static int map_file(struct shmprof_process *process, struct shmprof_region *region, int fd,
                    uint64_t needed) {
    struct stat status;
    long result = sys(fstat, fd, &status);
    if (result < 0)
        return shmprof_fail(process, result, "the region's descriptor is not open");
    if ((uint64_t)status.st_size < needed)
        return too_small(process, (uint64_t)status.st_size, needed);
    uint64_t whole = smaller((uint64_t)status.st_size, MOST_BYTES) & ~(process->page_size - 1);
    region->size = region->supplied ? whole : needed; /* an earlier load may have used any of it */

    /* Writing to a hole on a full disk would kill the program with SIGBUS. */
    if (region->supplied && S_ISREG(status.st_mode)) {
        result = sys(fallocate, fd, FALLOC_FL_KEEP_SIZE, 0,
                     process->has_areas ? header_space(process->page_size) : region->size);
        if (result == -ENOSPC || result == -EDQUOT)
            return shmprof_fail(process, result,
                                "the region's file system is full: free some space");
    }
    /* Mapping pages that the daemon has made ahead is much faster than a fault for each. */
    bool is_filled = !region->supplied && needed <= SHMPROF_MOST_FILLED &&
                     (uint64_t)status.st_blocks * STAT_BLOCK >= needed;
    result = sys(mmap, NULL, region->size, PROT_READ | PROT_WRITE,
                 MAP_SHARED | (is_filled ? MAP_POPULATE : 0), fd, 0);
    if (result == -ENOMEM || result == -EAGAIN) /* EAGAIN: after mlockall. Leave the spare room. */
        result = sys_map_shared(NULL, region->size = needed, fd, 0);
    region->unmapped_pages = (uint32_t)((whole - region->size) / SHMPROF_ENTRY_ALIGNMENT);
    if (result < 0)
        return shmprof_fail(process, result,
                            "cannot map the region: it must be open for reading and writing, and "
                            "needs %lu bytes of address space",
                            needed);
    region->header = (struct shmprof_header *)result;
    if (process->has_areas && !region->supplied) {
        long seals = sys(fcntl, fd, F_GET_SEALS);
        region->is_memfd = seals >= 0 && seals & F_SEAL_SHRINK;
    }
    return 0;
}

int shmprof_region_open(struct shmprof_process *process, struct shmprof_region *region, int fd,
                        uint64_t needed, bool supplied) {
    *region = (struct shmprof_region){.supplied = supplied};
    int result = map_file(process, region, fd, needed);
    if (result < 0) {
        sys_close(fd);
        return result;
    }
    shmprof_keep(&region->file, fd);
    return write_header(process, region);
}

int shmprof_region_open_memory(struct shmprof_process *process, struct shmprof_region *region,
                               void *memory, uint64_t size, uint64_t needed) {
    if (size < needed)
        return too_small(process, size, needed);
    size &= ~(process->page_size - 1);
    /* msync checks the range. An old size of 0 asks mremap for a second mapping of the same pages,
     * which only shared memory can give. */
    long result = sys(msync, memory, size, MS_ASYNC);
    if (result == 0)
        result = sys(mremap, memory, 0, size, MREMAP_MAYMOVE);
    if (result >= 0 && sys(mprotect, result, size, PROT_READ | PROT_WRITE) < 0) {
        sys_free((void *)result, size);
        result = -EACCES;
    }
    if (result < 0)
        return shmprof_fail(process, result,
                            "cannot use the memory: it must be page-aligned, writable and mapped "
                            "with MAP_SHARED");
    *region = (struct shmprof_region){
        .header = (struct shmprof_header *)result, .size = size, .file.fd = -1, .supplied = true};
    return write_header(process, region);
}

int shmprof_region_create(struct shmprof_process *process, struct shmprof_region *region,
                          uint64_t needed, uint64_t size) {
    struct rlimit limit = {0, 0};
    sys(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    if (limit.rlim_cur < needed) /* growing a file past the limit raises SIGXFSZ */
        return -EFBIG;
    long fd = sys(memfd_create, "shmprof-region", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return (int)fd;
    /* The mapping holds this lock while anyone can write. The daemon tests it to detect the end. */
    struct flock writer = {.l_type = F_RDLCK, .l_start = SHMPROF_WRITER_BYTE, .l_len = 1};
    long result = sys(ftruncate, fd, smaller(size, limit.rlim_cur));
    if (result == 0)
        result = sys(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    if (result == 0)
        result = sys(fcntl, fd, F_OFD_SETLK, &writer);
    if (result < 0) {
        sys_close((int)fd);
        return (int)result;
    }
    return shmprof_region_open(process, region, (int)fd, needed, false);
}

void shmprof_region_close(struct shmprof_region *region) {
    if (!region->header)
        return;
    sys_free(region->header, region->size);
    shmprof_kept_close(&region->file);
    region->header = NULL;
}

void shmprof_region_leave(struct shmprof_process *process, bool stays_mapped) {
    shmprof_region_close(&process->pool.region);
    if (stays_mapped) {
        shmprof_kept_close(&process->region.file);
        return;
    }
    if (process->region.header && process->region.is_pool)
        sys_free(process->seat.window, process->seat.mapped);
    shmprof_region_close(&process->region);
}
