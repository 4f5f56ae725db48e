<?php
// What the three programs share. The connection comes from PGHOST, PGDATABASE and so on.
// A lost connection ends the program with an exception: run it under a supervisor.

declare(strict_types=1);

/**
 * Runs one statement as its own transaction.
 *
 * @return list<array<string, mixed>> its rows
 */
function query(string $sql, string|int|float ...$arguments): array
{
    static $db = null;
    $db ??= new PDO('pgsql:', options: [
        PDO::ATTR_ERRMODE => PDO::ERRMODE_EXCEPTION,
        // Behind a pooler, prepare() and execute() may get different sessions.
        PDO::ATTR_EMULATE_PREPARES => true,
    ]);
    $statement = $db->prepare($sql);
    $statement->execute($arguments);
    return $statement->fetchAll(PDO::FETCH_ASSOC);
}

/**
 * Yields the queue's jobs one at a time, for ever, and sleeps in the server between them.
 * Asking for the next job acks the last, unless you have failed it or acked it with a result.
 * No two live processes may share a name.
 *
 * @return Generator<string, array<string, mixed>> receipt => payload
 */
function jobs(string $worker, string $queue): Generator
{
    // Whatever this name still holds was left by a crash: do not wait for its lease to end.
    query('SELECT queue_expire_worker(?)', $worker);
    $next = "SELECT receipt, payload FROM queue_next(?, queue => ?, ack => ?, wait => '2 seconds')";
    $jobs = [];
    while (true) {
        $jobs = query($next, $worker, $queue, '{' . implode(',', array_column($jobs, 'receipt')) . '}');
        foreach ($jobs as $job) {
            yield $job['receipt'] => json_decode($job['payload'], true, flags: JSON_THROW_ON_ERROR);
        }
    }
}

/** Makes foreign bytes fit for PostgreSQL, which takes neither NUL nor invalid UTF-8. */
function clean(string $bytes): string
{
    return json_decode(json_encode(str_replace("\0", '', $bytes), JSON_INVALID_UTF8_SUBSTITUTE));
}
