/* Seats: room in the process's region for the entries of one forked child at a time.
 *
 * A child takes a seat whose holder has ended, and adds to the counts that are there. Nothing is
 * moved or cleared, so neither a reader nor a kill can find a count twice or miss one, and a region
 * grows only with the number of children that run at once. Readers see ordinary entries.
 *
 * A seat is free when its holder's pid is gone. In a pool, the holder also locks a byte, which
 * tells the daemon its pid and must be free too. The lock alone would not do, because a program may
 * close the descriptor. The caller holds the process's lock, and has checked that the process sees
 * the same pids as the region's other writers. */
#ifndef SHMPROF_SEAT_H
#define SHMPROF_SEAT_H

#include "core/state.h"

/* Each returns whether the process now holds a seat. Neither maps it. */
HIDDEN bool shmprof_seat_take_free(struct shmprof_process *process);
HIDDEN bool shmprof_seat_make(struct shmprof_process *process, uint64_t size);

/* Gives the seat up for good, because it is too full of other modules. */
HIDDEN void shmprof_seat_retire(struct shmprof_process *process);

/* Maps the seat's entries and `size` more bytes. Returns false if that is not possible. */
HIDDEN bool shmprof_seat_reserve(struct shmprof_process *process, uint64_t size);

/* Makes the zeroed entry at `next_free` the seat's last. */
HIDDEN void shmprof_seat_append(struct shmprof_process *process, struct shmprof_entry *entry,
                                uint64_t size);

/* Takes an entry with this key that the process does not use yet. Returns its offset, or 0. */
HIDDEN uint64_t shmprof_seat_find(struct shmprof_module *module, const uint8_t *key);

/* Call this when a module starts to count in an entry that was found. */
HIDDEN void shmprof_seat_count_run(struct shmprof_process *process, struct shmprof_entry *entry);

/* Lets a later load of the library find its entry. */
HIDDEN void shmprof_seat_unload(struct shmprof_module *module);

#endif
