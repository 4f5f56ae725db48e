use super::super::lane_pool::Common;
use super::super::spans::Point;
use super::*;
use crate::pg::locked::Locked;

const NOW: Time = Time(0);
const KEY: Key = Key { at: NOW, id: 1 };

fn registry(queues: usize, lanes: usize) -> Registry {
    Registry::new(
        SharedArray::for_test_with(queues, || None),
        LanePool::new(
            Locked::for_test(Common::new(SharedArray::for_test_with(lanes, || Node::unused(0)))),
            0,
        ),
        Censuses::new(SharedArray::for_test(1, None)),
    )
}

fn queue(name: &str) -> QueueKey {
    QueueKey::new(Installation { database: 1, table: 1 }, name.as_bytes().into())
}

fn lane(priority: i16, bucket: i16) -> LaneId {
    LaneId { priority, bucket }
}

fn list(registry: &mut Registry, queue: &QueueKey, lanes: &[LaneId], now: Time) {
    let (generation, _) = registry.begin_listing(queue, now).unwrap();
    let heads: Vec<_> = lanes.iter().map(|&id| (id, KEY)).collect();
    registry.end_listing(queue, generation, (&heads, LaneId::AFTER_ALL), now);
}

#[test]
fn lanes_come_a_priority_at_a_time_and_leave_when_empty() {
    let (mut registry, queue) = (registry(4, 8), queue("a"));
    list(&mut registry, &queue, &[lane(0, 1), lane(5, 0)], NOW);
    registry.publish(&queue, lane(0, 0), Span::of(KEY), NOW);
    assert_eq!(
        registry.due_lanes(&queue, LaneId::BEFORE_ALL, NOW),
        Some(vec![lane(0, 0), lane(0, 1)])
    );
    assert_eq!(
        registry.due_lanes(&queue, lane(0, 0).end_of_priority(), NOW),
        Some(vec![lane(5, 0)])
    );

    registry.change(&queue, lane(0, 0), |lane| lane.begin(Some(1), NOW));
    registry.change(&queue, lane(0, 0), |lane| lane.end(1, Key::END, false, NOW));
    assert_eq!(registry.due_lanes(&queue, LaneId::BEFORE_ALL, NOW), Some(vec![lane(0, 1)]));
}

#[test]
fn a_queue_without_room_for_a_lane_has_no_floors_until_others_go_idle() {
    let (mut registry, a, b) = (registry(4, 2), queue("a"), queue("b"));
    list(&mut registry, &a, &[lane(0, 0)], NOW);
    list(&mut registry, &b, &[lane(0, 0)], NOW);
    registry.publish(&b, lane(1, 0), Span::of(KEY), NOW);
    assert_eq!(registry.due_lanes(&b, LaneId::BEFORE_ALL, NOW), None);
    assert!(!registry.is_listed(&b));
    assert_eq!(registry.begin_listing(&b, NOW), None);

    let later = NOW + IDLE_AFTER * 100;
    assert_eq!(registry.begin_listing(&b, later), None, "a step of the wall clock ages nothing");
    registry.clock += IDLE_AFTER;
    list(&mut registry, &b, &[lane(0, 0), lane(1, 0)], later);
    assert_eq!(registry.due_lanes(&b, LaneId::BEFORE_ALL, later), Some(vec![lane(0, 0)]));
    assert_eq!(registry.due_lanes(&a, LaneId::BEFORE_ALL, later), None);
}

#[test]
fn an_eviction_spoils_a_listing_under_way() {
    let (mut registry, a) = (registry(1, 8), queue("a"));
    let (generation, _) = registry.begin_listing(&a, NOW).unwrap();
    registry.publish(&a, lane(7, 0), Span::of(KEY), NOW);
    registry.publish(&queue("b"), lane(0, 0), Span::of(KEY), NOW);
    registry.end_listing(&a, generation, (&[(lane(0, 0), KEY)], LaneId::AFTER_ALL), NOW);
    assert_eq!(registry.due_lanes(&a, LaneId::BEFORE_ALL, NOW), None);
}

#[test]
fn pushes_to_very_many_queues_leave_a_queue_that_is_claimed_from_its_floors() {
    let (mut registry, a) = (registry(4, 8), queue("a"));
    list(&mut registry, &a, &[lane(0, 0)], NOW);
    registry.clock += IDLE_AFTER / 2;
    for number in 0..100 {
        registry.publish(&queue(&number.to_string()), lane(0, 0), Span::of(KEY), NOW);
    }
    assert!(registry.is_listed(&a));
}

#[test]
fn the_loss_of_a_lease_voids_the_census() {
    let (mut registry, a) = (registry(1, 8), queue("a"));
    let mut leases = super::super::lane::UnindexedLeases::NONE;
    leases.add(Span::of(KEY), NOW);
    registry.censuses.begin(a.installation);
    registry.publish(&queue("b"), lane(0, 0), Span::of(KEY), NOW);
    registry.tell(&a, lane(0, 0), NOW, |lane| lane.add_leases(&leases));
    assert!(registry.censuses.get(a.installation).is_some());
    registry.publish(&queue("b"), lane(0, 0), Span::of(KEY), NOW);
    assert!(registry.censuses.get(a.installation).is_none());
}
