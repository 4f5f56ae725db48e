<?php
// Is woken for the outcome of each call, success or failure, and prints it.
//
//     php handler.php NAME

declare(strict_types=1);

require __DIR__ . '/db.php';

$name = $argv[1] ?? throw new InvalidArgumentException('usage: handler.php NAME');

foreach (jobs($name, 'responses') as $reply) {
    if ($reply['success']) {
        echo "call {$reply['id']} answered {$reply['result']['status']}: {$reply['result']['body']}\n";
    } else {
        echo "call {$reply['id']} is {$reply['state']}: {$reply['error']}\n";
    }
}
