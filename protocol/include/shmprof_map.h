/* How a build's map holds GCC's flow graphs. daemon/shmprof/languages/gcov/graphs.py describes the
 * fields around them. They are a row of records, in unsigned LEB128 numbers:
 *
 *   function   0; 1 if the compiler made it up, or else 0; its file; its first line; the step from
 *              there to its last line
 *   blocks     1; their number
 *   arcs       2; the step to their block; their number; and for each, the step from that block to
 *              its target, and GCC's flags
 *   lines      3; the step to their block; items; 0. An item is 1 and then a file, or 2 plus the
 *              step to a line.
 *
 * A step of n is stored as 2n, and one of -n as 2n - 1. Unless the table says otherwise, it counts
 * from the last record's block, or from the last line. A function starts at block 0 and at its
 * first line. */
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
