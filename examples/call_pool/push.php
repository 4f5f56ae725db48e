<?php
// Queues an outgoing call and prints its id. It waits in the database until a worker is up.
//
//     php push.php URL [PRIORITY [DELAY_IN_SECONDS]]

declare(strict_types=1);

require __DIR__ . '/db.php';

$url = $argv[1] ?? throw new InvalidArgumentException('usage: push.php URL [PRIORITY [DELAY]]');

[$job] = query(
    "SELECT queue_push(?, queue => 'calls', priority => ?, delay => make_interval(secs => ?),
                       max_attempts => 3, reply_to => 'responses') AS id",
    json_encode(['url' => $url], JSON_THROW_ON_ERROR),
    $argv[2] ?? 0,
    $argv[3] ?? 0,
);
echo $job['id'], "\n";
