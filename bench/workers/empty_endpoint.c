/*
 * An HTTP endpoint that does nothing but note each job's id. Its standard input is the listening
 * socket, and it prints the ids as protocol.py does.
 *
 * It is in C because it shares the cores with what is measured.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define REPORT_MS 20
#define MOST_EVENTS 512

static const char reply[] = "HTTP/1.1 204 No Content\r\n\r\n";

struct client {
    int socket;
    size_t length;
    char request[4096];
};

static long field(const char *request, const char *name)
{
    const char *found = strstr(request, name);
    if (!found)
        exit(1);
    return atol(found + strlen(name));
}

/* Returns whether it has answered a request. */
static int serve(struct client *client)
{
    size_t room = sizeof client->request - client->length - 1;
    ssize_t got = recv(client->socket, client->request + client->length, room, 0);
    if (got <= 0) {
        close(client->socket);
        free(client);
        return 0;
    }
    client->length += got;
    client->request[client->length] = 0;
    const char *gap = strstr(client->request, "\r\n\r\n");
    if (!gap || (long) strlen(gap + 4) < field(client->request, "content-length:"))
        return 0;
    printf("%ld ", field(client->request, "queue-job-id:"));
    client->length = 0;
    send(client->socket, reply, sizeof reply - 1, MSG_NOSIGNAL);
    return 1;
}

static void watch(int poller, int socket, struct client *client)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
    if (epoll_ctl(poller, EPOLL_CTL_ADD, socket, &event) != 0)
        exit(1);
}

static long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int main(void)
{
    int poller = epoll_create1(0), unreported = 0;
    long reported_at = milliseconds();
    watch(poller, STDIN_FILENO, NULL);
    for (;;) {
        struct epoll_event events[MOST_EVENTS];
        int count = epoll_wait(poller, events, MOST_EVENTS, REPORT_MS);
        for (int i = 0; i < count; i++) {
            struct client *client = events[i].data.ptr;
            if (client) {
                unreported += serve(client);
            } else {
                client = calloc(1, sizeof *client);
                client->socket = accept(STDIN_FILENO, NULL, NULL);
                watch(poller, client->socket, client);
            }
        }
        if (unreported && milliseconds() - reported_at >= REPORT_MS) {
            putchar('\n');
            fflush(stdout);
            unreported = 0;
            reported_at = milliseconds();
        }
    }
}
