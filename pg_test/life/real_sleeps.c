/*
 * Preloaded before libfaketime, to keep it out of these two calls. It shows the real time while it
 * is inside one, and so also to a signal handler that interrupts it, and for ever to a process that
 * the handler forks. That is how PostgreSQL 15 starts background workers.
 */
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

extern int __select(int, fd_set *, fd_set *, fd_set *, struct timeval *);

int select(int count, fd_set *read, fd_set *write, fd_set *except, struct timeval *timeout)
{
    return __select(count, read, write, except, timeout);
}

int epoll_wait(int set, struct epoll_event *events, int count, int timeout)
{
    return syscall(SYS_epoll_pwait, set, events, count, timeout, NULL, 0);
}
