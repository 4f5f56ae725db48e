//! Finding the patterns that match a topic.
//!
//! In their sorted order, patterns form a trie. The walk goes down it a word at a time, and only where
//! some pattern both exists and still matches, so the others cost nothing.

use std::collections::BTreeSet;

pub fn words(topic: &[u8]) -> impl Iterator<Item = &[u8]> {
    topic.split(|&byte| byte == b'.')
}

/// `first_between` returns the lowest pattern from one text to another, both included.
pub fn matching(
    topic: &[u8],
    mut first_between: impl FnMut([&[u8]; 2]) -> Option<Vec<u8>>,
) -> Vec<Vec<u8>> {
    let (topic, mut found) = (Vec::from_iter(words(topic)), Vec::new());
    // How some pattern begins, up to a dot, and each number of the topic's words that this may match.
    let mut open = vec![(Vec::new(), vec![0])];
    while let Some((start, counts)) = open.pop() {
        let literals = counts.iter().filter_map(|&count| topic.get(count).copied());
        for word in BTreeSet::from_iter(literals.chain([&b"*"[..], b"#"])) {
            let (stem, counts) = ([&start, word].concat(), matched_after(word, &counts, &topic));
            // A slash sorts right after the dot.
            let first =
                counts.first().and_then(|_| first_between([&stem, &[&stem, &b"/"[..]].concat()]));
            let Some(first) = first else { continue };
            let is_whole = first == stem && counts.last() == Some(&topic.len());
            open.push(([&stem, &b"."[..]].concat(), counts));
            found.extend(is_whole.then_some(stem));
        }
    }
    found
}

/// What a further `word` of a pattern makes of these `counts`, which are in order.
fn matched_after(word: &[u8], counts: &[usize], topic: &[&[u8]]) -> Vec<usize> {
    if word == b"#" {
        return (counts[0]..=topic.len()).collect();
    }
    let takes_next =
        |&&count: &&usize| topic.get(count).is_some_and(|&it| word == b"*" || word == it);
    counts.iter().filter(takes_next).map(|count| count + 1).collect()
}
