//! Standard error, written by a thread of its own so that a stalled reader holds up no heartbeat.

use std::io::Write;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

const ROOM: usize = 16_384;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

type Entry = (Vec<u8>, Option<SemaphorePermit<'static>>);

static QUEUE: OnceLock<mpsc::Sender<Entry>> = OnceLock::new();
/// Keeps a handler that floods its output from crowding out our own lines.
static HANDLERS_SHARE: Semaphore = Semaphore::const_new(64);

macro_rules! note {
    ($($argument:tt)*) => { $crate::work::log::line(&format!($($argument)*)) };
}
pub(super) use note;

pub struct Writer(mpsc::Sender<Entry>);

pub fn start() -> Writer {
    let (sender, mut receiver) = mpsc::channel::<Entry>(ROOM);
    std::thread::spawn(move || {
        while let Some((bytes, _share)) = receiver.blocking_recv() {
            let _ = std::io::stderr().write_all(&bytes);
        }
    });
    Writer(QUEUE.get_or_init(|| sender).clone())
}

impl Writer {
    pub async fn flush(self) {
        let flushed = async {
            // Once the thread has taken this, it has written all that came before.
            let _ = self.0.send((Vec::new(), None)).await;
            let _ = self.0.reserve_many(ROOM).await;
        };
        let _ = tokio::time::timeout(FLUSH_TIMEOUT, flushed).await;
    }
}

/// Dropped if the reader is far behind. Control characters are escaped, since producers and
/// endpoints have a say in the text.
pub fn line(text: &str) {
    let mut line = format!("{} ", humantime::format_rfc3339_millis(SystemTime::now()));
    for character in text.chars() {
        match character {
            '\n' => line.push(' '),
            _ if character.is_control() => line.extend(character.escape_default()),
            _ => line.push(character),
        }
    }
    line.push('\n');
    if let Some(queue) = QUEUE.get() {
        let _ = queue.try_send((line.into_bytes(), None));
    }
}

/// Passes on what a handler wrote. It waits for a slow reader, as the handler itself would have.
pub async fn relay(bytes: &[u8]) {
    if let (Some(queue), Ok(share)) = (QUEUE.get(), HANDLERS_SHARE.acquire().await) {
        let _ = queue.send((bytes.to_vec(), Some(share))).await;
    }
}
