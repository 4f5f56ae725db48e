-- DBOS queues. Its dequeue is several statements with Python between them, so it runs only
-- under its own workers; see workers/dbos_worker.py.

-- name: install

-- name: load
SELECT count(dbos.enqueue_workflow('handle', {queue}, ARRAY[{payload}::json])) FROM {series}

-- name: census
SELECT count(*), count(*) FILTER (WHERE status = 'PENDING')
FROM dbos.workflow_status WHERE status <> 'SUCCESS'
