/* The numbers in which a build's map holds GCC's flow graphs. docs/protocol.md describes them. */
#ifndef SHMPROF_MAP_H
#define SHMPROF_MAP_H

/* What a record starts with. */
enum shmprof_notes_record {
    SHMPROF_NOTES_FUNCTION,
    SHMPROF_NOTES_BLOCKS,
    SHMPROF_NOTES_ARCS,
    SHMPROF_NOTES_LINES,
};

/* An item of a record of lines. A line is SHMPROF_NOTES_LINE plus the step from the last one. */
enum { SHMPROF_NOTES_END, SHMPROF_NOTES_FILE, SHMPROF_NOTES_LINE };

#endif
