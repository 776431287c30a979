/* Logs every file that a process, its threads and its descendants open or execute.
 *
 * The log is a list of records, each ended by a NUL byte:
 *
 *   <process><access> <device>:<inode> <real path>
 *
 * <process> is "s" for the process that started the log and "c" for any of its descendants.
 * <access> is "w" if the file was opened for writing, and otherwise "r".
 *
 * Each open then takes tens of microseconds, and that cannot be undone. So this is only for a
 * process that is not timed. */
#ifndef LUAPERF_BASE_OPENS_H
#define LUAPERF_BASE_OPENS_H

/* Starts the log, and stores the descriptor of the file in memory that holds it. Returns 0 or an
 * errno. After an errno the process is only fit to report that and exit.
 *
 * The call returns in a fork of the caller. The original process stays behind to write the log.
 * It passes SIGINT on to the fork, and when the fork ends it ends too, with all its descendants. */
int opens_start(int *log_fd);

#endif
