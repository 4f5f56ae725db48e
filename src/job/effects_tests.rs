use super::*;
use crate::pg::row_lock::RowId;
use crate::shared::queue_key::Installation;

/// Each kind of job that a receipt can hold for: running, indexed or put back, with or without a
/// group and a dedupe key.
fn claimed_jobs() -> impl Iterator<Item = Job> {
    let leases =
        [(Shelf::Queued, Some(Time(9))), (Shelf::Leased, Some(Time(9))), (Shelf::Queued, None)];
    let keys = [(false, false), (false, true), (true, false), (true, true)];
    leases.into_iter().flat_map(move |(shelf, lease_until)| {
        keys.map(|(has_group, has_key)| Job {
            row_id: RowId::for_test(),
            id: 7,
            queue: QueueKey::new(Installation { database: 1, table: 2 }, b"q"[..].into()),
            shelf,
            due_at: Time(5),
            run_at: Time(5),
            due_since: None,
            priority: 3,
            bucket: 4,
            attempt: 1,
            max_attempts: None,
            lease_until,
            token: Some(2),
            worker: Some(b"w"[..].into()),
            indexed_worker: None,
            group_key: has_group.then(|| b"g"[..].into()),
            turn: has_group.then_some(true),
            dedupe_key: has_key.then(|| b"k"[..].into()),
            reply_to: None,
        })
    })
}

#[test]
fn the_plain_ack_tells_the_same_as_the_general_path() {
    for job in claimed_jobs() {
        let (mut general, mut plain) = (Transaction::new(), Transaction::new());
        of_lock(&mut general, &job);
        of_change(&mut general, &job, &Change::Done { result: None }, None);

        let Job { id, queue, due_at, priority, bucket, lease_until, group_key, dedupe_key, .. } =
            job;
        let acked =
            Acked { id, queue, due_at, priority, bucket, lease_until, group_key, dedupe_key };
        of_plain_ack(&mut plain, &acked, 2);
        assert_eq!(format!("{plain:#?}"), format!("{general:#?}"));
    }
}
