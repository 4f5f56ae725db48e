-- DBOS queues. Its dequeue is several statements with Python between them, so it runs only
-- under its own workers; see workers/dbos_worker.py.

-- name: install

-- name: setup/steps
-- What DBOS.register_queue stores. Set here, it holds from a worker's first poll.
UPDATE dbos.queues SET worker_concurrency = {in_hand}, polling_interval_sec = {poll}

-- name: stored_steps
SELECT count(*) FROM dbos.operation_outputs WHERE output IS NOT NULL AND error IS NULL

-- name: load
SELECT count(dbos.enqueue_workflow('handle', {queue}, ARRAY[{payload}::json])) FROM {series}

-- name: census
SELECT count(*), count(*) FILTER (WHERE status = 'PENDING')
FROM dbos.workflow_status WHERE status <> 'SUCCESS'
