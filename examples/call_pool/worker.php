<?php
// One member of the pool: makes the calls. Give each a name that it keeps across restarts.
//
//     php worker.php NAME

declare(strict_types=1);

require __DIR__ . '/db.php';

/** @return array{status: int, body: string} the response, with the first 64 KiB of its body */
function call(string $url): array
{
    if (!preg_match('~^https?://~', $url)) {
        throw new RuntimeException("not an HTTP URL: $url");
    }
    $options = ['timeout' => 30, 'ignore_errors' => true, 'follow_location' => 0];
    $stream = @fopen($url, 'r', context: stream_context_create(['http' => $options]))
        ?: throw new RuntimeException(error_get_last()['message'] ?? 'no response');
    $status = (int) explode(' ', stream_get_meta_data($stream)['wrapper_data'][0])[1];
    if ($status >= 400) {
        throw new RuntimeException("HTTP $status");
    }
    return ['status' => $status, 'body' => clean((string) stream_get_contents($stream, 65536))];
}

$name = $argv[1] ?? throw new InvalidArgumentException('usage: worker.php NAME');

foreach (jobs($name, 'calls') as $receipt => $request) {
    try {
        $response = call($request['url']);
    } catch (Throwable $error) {
        // It is retried after a backoff. Only the last failure reaches the handler.
        query('SELECT queue_fail(?, ?)', $receipt, clean($error->getMessage()));
        continue;
    }
    query('SELECT queue_ack(?, ?)', $receipt, json_encode($response, JSON_THROW_ON_ERROR));
}
