//! Signalling every process below this one, whichever group or session it has moved to.

use std::collections::HashMap;
use std::fs;

use rustix::process::{Pid, Signal, getpid, kill_process};

/// Parents go first, so that a shell does not go on to its next command when its child dies.
pub fn signal(signal: Signal) {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(pid) = entry.file_name().to_str().and_then(parse_pid)
            && let Ok(stat) = fs::read(entry.path().join("stat"))
            && let Some(parent) = parent_in(&String::from_utf8_lossy(&stat))
        {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut found = children.remove(&getpid()).unwrap_or_default();
    while let Some(pid) = found.pop() {
        // It may have ended meanwhile, or have become another user's.
        let _ = kill_process(pid, signal);
        found.extend(children.remove(&pid).unwrap_or_default());
    }
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok().filter(|&pid| pid > 0)?)
}

/// The line is "pid (name) state parent ...", and the name may hold anything.
fn parent_in(stat: &str) -> Option<Pid> {
    parse_pid(stat.rsplit_once(')')?.1.split_whitespace().nth(1)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_the_parent() {
        assert_eq!(parent_in("7 (a) S 1 (b) R 42 7 7"), Pid::from_raw(42));
        assert_eq!(parent_in("1 (init) S 0 1 1"), None);
    }
}
