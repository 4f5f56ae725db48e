//! One request and its reply, in HTTP/1.1.
//!
//! `httparse` does the parsing, and this only finds where the reply ends. A general client costs
//! about as much for each request as the database does for each job.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use anyhow::{Result, bail, ensure};
use bytes::{Buf, BytesMut};
use httparse::Status::{Complete, Partial};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

use super::reply::{Framing, Head};

/// The longest head, or line between chunks.
const LONGEST_HEAD: usize = 256 << 10;
const READ_SIZE: usize = 8 << 10;

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Socket for T {}

/// Dropping it hangs up, which is the only way to tell an endpoint to stop.
pub struct Connection {
    socket: Box<dyn Socket>,
    /// What is still to be sent.
    pub output: BytesMut,
    input: BytesMut,
}

impl Connection {
    pub fn new(socket: impl Socket) -> Self {
        Self { socket: Box::new(socket), output: BytesMut::new(), input: BytesMut::new() }
    }

    /// Whether the last exchange left nothing over, and the server has said nothing since. Bytes
    /// that came unasked must not pass for the next job's reply.
    pub fn is_quiet(&mut self) -> bool {
        let is_clean = self.output.is_empty() && self.input.is_empty();
        is_clean
            && pin!(self.socket.read_u8())
                .poll(&mut Context::from_waker(Waker::noop()))
                .is_pending()
    }

    /// Sends `output`, and returns the head of the final reply.
    pub async fn head(&mut self) -> Result<Head> {
        loop {
            match Head::parse(&self.input)? {
                None => self.more().await?,
                Some((head, length)) => {
                    self.input.advance(length);
                    if !head.is_interim() {
                        return Ok(head);
                    }
                }
            }
        }
    }

    /// Fails if the body is cut short.
    pub async fn body(&mut self, framing: Framing, mut keep: impl FnMut(&[u8])) -> Result<()> {
        match framing {
            Framing::Length(length) => self.take(length, &mut keep).await,
            Framing::Chunks => Box::pin(self.chunks(&mut keep)).await,
            Framing::Close => loop {
                keep(&self.input);
                self.input.clear();
                if self.read().await? == 0 {
                    return Ok(());
                }
            },
        }
    }

    async fn chunks(&mut self, keep: &mut impl FnMut(&[u8])) -> Result<()> {
        loop {
            let line = self.line().await?;
            let length = match httparse::parse_chunk_size(&line) {
                Ok(Complete((_, length))) if line[0].is_ascii_hexdigit() => length,
                Ok(Complete(_) | Partial) | Err(_) => bail!("a chunk's size is invalid"),
            };
            if length == 0 {
                // Trailers, up to an empty line.
                while !self.line().await?.trim_ascii().is_empty() {}
                return Ok(());
            }
            self.take(length, keep).await?;
            ensure!(self.line().await? == b"\r\n"[..], "a chunk is longer than its size");
        }
    }

    async fn take(&mut self, mut left: u64, keep: &mut impl FnMut(&[u8])) -> Result<()> {
        loop {
            let count = left.min(self.input.len() as u64) as usize;
            keep(&self.input[..count]);
            self.input.advance(count);
            left -= count as u64;
            if left == 0 {
                return Ok(());
            }
            self.more().await?;
        }
    }

    /// With its line feed.
    async fn line(&mut self) -> Result<BytesMut> {
        loop {
            match self.input.iter().position(|&byte| byte == b'\n') {
                Some(end) => return Ok(self.input.split_to(end + 1)),
                None => self.more().await?,
            }
        }
    }

    async fn more(&mut self) -> Result<()> {
        ensure!(self.input.len() < LONGEST_HEAD, "its head is too long");
        ensure!(self.read().await? > 0, "the endpoint hung up");
        Ok(())
    }

    /// Sends meanwhile, since an endpoint may answer before it has read the request, or never read
    /// it. For that reason a failed write is no error: the reply may be there.
    async fn read(&mut self) -> Result<usize> {
        self.input.reserve(READ_SIZE);
        let read = poll_fn(|context| {
            while !self.output.is_empty()
                && let Poll::Ready(Ok(count @ 1..)) =
                    Pin::new(&mut self.socket).poll_write(context, &self.output)
            {
                self.output.advance(count);
            }
            let _ = Pin::new(&mut self.socket).poll_flush(context);
            pin!(self.socket.read_buf(&mut self.input)).poll(context)
        });
        Ok(read.await?)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;

    const CHUNKED: &str =
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\nContent-Length: 1\r\n\r\n";

    /// What we make of these bytes, when they come `step` at a time and the server then hangs up.
    async fn receive(bytes: &str, step: usize) -> Result<(u16, String, bool)> {
        let (ours, mut theirs) = duplex(step);
        let bytes = bytes.to_owned();
        tokio::spawn(async move { theirs.write_all(bytes.as_bytes()).await });
        let (mut connection, mut body) = (Connection::new(ours), Vec::new());
        let head = connection.head().await?;
        connection.body(head.framing, |bytes| body.extend_from_slice(bytes)).await?;
        Ok((head.status, String::from_utf8(body)?, head.keeps_alive))
    }

    #[tokio::test]
    async fn finds_the_end_of_each_kind_of_reply_and_notices_every_cut() {
        for (bytes, status, body, keeps_alive) in [
            ("HTTP/1.1 200 OK\r\ncontent-length: 2, 2\r\n\r\nab", 200, "ab", true),
            ("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204\r\nContent-Length: 9\r\n\r\n", 204, "", true),
            ("HTTP/1.0 500 No\r\nContent-Length: 1\r\n\r\na", 500, "a", false),
            ("HTTP/1.1 304 Same\r\nConnection: a, Close\r\n\r\n", 304, "", false),
            ("HTTP/1.1 101 Switching\r\n\r\n", 101, "", false),
            (
                &format!("{CHUNKED}1;x=y\r\na\r\nA\r\n0123\r\n6789\r\n0\r\nX: y\r\n\r\n"),
                200,
                "a0123\r\n6789",
                true,
            ),
        ] {
            for step in [1, 3, 1_000] {
                assert_eq!(receive(bytes, step).await.unwrap(), (status, body.into(), keeps_alive));
            }
            for cut in 0..bytes.len() {
                assert!(receive(&bytes[..cut], 5).await.is_err(), "{:?}", &bytes[..cut]);
            }
        }
        let until_close = receive("HTTP/1.1 200 OK\r\n\r\nabc", 2).await;
        assert_eq!(until_close.unwrap(), (200, "abc".into(), false));
    }

    #[tokio::test]
    async fn refuses_what_is_not_a_reply() {
        for bytes in [
            "SSH-2.0-server\r\n\r\n",
            "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
            "HTTP/1.1 200 OK\r\nContent-Length: +1\r\n\r\na",
            &format!("HTTP/1.1 204 OK\r\nX: {}\r\n\r\n", "x".repeat(2 * LONGEST_HEAD)),
            &format!("{CHUNKED}\r\n\r\n"),
            &format!("{CHUNKED}1\r\nab\r\n0\r\n\r\n"),
            &format!("{CHUNKED}{}\r\n", "f".repeat(17)),
        ] {
            assert!(receive(bytes, READ_SIZE).await.is_err());
        }
    }

    #[tokio::test]
    async fn a_connection_is_not_used_again_after_unasked_bytes_or_a_close() {
        let (ours, mut theirs) = duplex(100);
        let mut connection = Connection::new(ours);
        assert!(connection.is_quiet());
        theirs.write_all(b"HTTP/1.1 204 OK\r\n\r\nHTTP/1.1 204 OK\r\n\r\n").await.unwrap();
        connection.head().await.unwrap();
        assert!(!connection.is_quiet());
        let (abandoned, _) = duplex(1);
        assert!(!Connection::new(abandoned).is_quiet());
    }

    #[tokio::test]
    async fn an_endpoint_may_answer_without_reading_the_request() {
        let (ours, mut theirs) = duplex(100);
        let mut connection = Connection::new(ours);
        connection.output.extend_from_slice(&[0; 1_000]);
        theirs.write_all(b"HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n").await.unwrap();
        assert_eq!(connection.head().await.unwrap().status, 413);
        assert!(!connection.is_quiet());
    }
}
