//! A socket to a server, of either kind.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anyhow::Result;
use rustix::net::sockopt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};

use super::settings::Settings;

#[derive(Clone)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

#[derive(Clone, Copy)]
pub struct TcpOptions {
    keepalives: bool,
    idle: Option<u32>,
    interval: Option<u32>,
    count: Option<u32>,
    user_timeout: Option<u32>,
}

impl TcpOptions {
    pub fn new(settings: &Settings) -> Result<Self> {
        let positive = |keyword| anyhow::Ok(settings.number(keyword)?.filter(|&it: &u32| it > 0));
        Ok(Self {
            keepalives: settings.number("keepalives")? != Some(0),
            idle: positive("keepalives_idle")?,
            interval: positive("keepalives_interval")?,
            count: positive("keepalives_count")?,
            user_timeout: positive("tcp_user_timeout")?,
        })
    }

    fn apply(self, socket: &TcpStream) -> io::Result<()> {
        let seconds = |count: u32| Duration::from_secs(count.into());
        socket.set_nodelay(true)?;
        sockopt::set_socket_keepalive(socket, self.keepalives)?;
        self.idle.map(|it| sockopt::set_tcp_keepidle(socket, seconds(it))).transpose()?;
        self.interval.map(|it| sockopt::set_tcp_keepintvl(socket, seconds(it))).transpose()?;
        self.count.map(|it| sockopt::set_tcp_keepcnt(socket, it)).transpose()?;
        self.user_timeout.map(|it| sockopt::set_tcp_user_timeout(socket, it)).transpose()?;
        Ok(())
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct Socket {
    stream: Box<dyn Stream>,
    /// Whether a shutdown waits for the other side to close.
    pub lingers: bool,
}

impl Socket {
    pub async fn open(address: &Address, options: TcpOptions) -> io::Result<Self> {
        let stream: Box<dyn Stream> = match address {
            Address::Unix(path) => Box::new(UnixStream::connect(path).await?),
            Address::Tcp(address) => {
                let stream = TcpStream::connect(address).await?;
                options.apply(&stream)?;
                Box::new(stream)
            }
        };
        Ok(Self { stream, lingers: false })
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if !self.lingers {
            return Pin::new(&mut self.stream).poll_shutdown(context);
        }
        loop {
            let mut space = [0; 256];
            let mut buffer = ReadBuf::new(&mut space);
            let read = ready!(self.as_mut().poll_read(context, &mut buffer));
            if read.is_err() || buffer.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}
