use super::*;

const NOW: Time = Time(0);
const KEY: Key = Key { at: NOW, id: 1 };

fn board(queues: usize, lanes: usize) -> Board {
    Board::new(vec![None; queues].leak(), vec![LaneSlot::UNUSED; lanes].leak())
}

fn queue(name: &str) -> QueueKey {
    QueueKey::new(Home { database: 1, table: 1 }, name.as_bytes().into())
}

fn lane(priority: i16, bucket: i16) -> LaneId {
    LaneId { priority, bucket }
}

fn list(board: &mut Board, queue: &QueueKey, lanes: &[LaneId], now: Time) {
    let edition = board.begin_listing(queue, now).unwrap();
    let heads: Vec<_> = lanes.iter().map(|&id| (id, KEY)).collect();
    board.end_listing(queue, edition, &heads, now);
}

#[test]
fn lanes_come_a_priority_at_a_time_and_leave_when_empty() {
    let (mut board, queue) = (board(4, 8), queue("a"));
    list(&mut board, &queue, &[lane(0, 1), lane(5, 0)], NOW);
    board.publish(&queue, lane(0, 0), Span::of(KEY), NOW);
    assert_eq!(
        board.due_lanes(&queue, LaneId::BEFORE_ALL, NOW),
        Some(vec![lane(0, 0), lane(0, 1)])
    );
    assert_eq!(board.due_lanes(&queue, lane(0, 0).end_of_priority(), NOW), Some(vec![lane(5, 0)]));

    let (_, ticket) = board.begin_scan(&queue, lane(0, 0), true, NOW);
    board.end_scan(&queue, lane(0, 0), ticket.unwrap(), Key::END);
    assert_eq!(board.due_lanes(&queue, LaneId::BEFORE_ALL, NOW), Some(vec![lane(0, 1)]));
}

#[test]
fn a_queue_without_room_for_a_lane_has_no_floors_until_others_go_idle() {
    let (mut board, a, b) = (board(4, 2), queue("a"), queue("b"));
    list(&mut board, &a, &[lane(0, 0)], NOW);
    list(&mut board, &b, &[lane(0, 0)], NOW);
    board.publish(&b, lane(1, 0), Span::of(KEY), NOW);
    assert_eq!(board.due_lanes(&b, LaneId::BEFORE_ALL, NOW), None);
    assert_eq!(board.begin_scan(&b, lane(0, 0), true, NOW).0.start(), Key::START);
    assert_eq!(board.begin_listing(&b, NOW), None);

    let later = NOW + PATIENCE;
    list(&mut board, &b, &[lane(0, 0), lane(1, 0)], later);
    assert_eq!(board.due_lanes(&b, LaneId::BEFORE_ALL, later), Some(vec![lane(0, 0)]));
    assert_eq!(board.due_lanes(&a, LaneId::BEFORE_ALL, later), None);
}

#[test]
fn an_eviction_spoils_a_listing_under_way() {
    let (mut board, a) = (board(1, 8), queue("a"));
    let edition = board.begin_listing(&a, NOW).unwrap();
    board.publish(&a, lane(7, 0), Span::of(KEY), NOW);
    board.publish(&queue("b"), lane(0, 0), Span::of(KEY), NOW);
    board.end_listing(&a, edition, &[(lane(0, 0), KEY)], NOW);
    assert_eq!(board.due_lanes(&a, LaneId::BEFORE_ALL, NOW), None);
}
