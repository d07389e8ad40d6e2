//! Messages over a byte pipe, one a line: a child's standard streams, or the gateway's own.

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;

use crate::turns::Turn;
use crate::wire::{Line, Lines, Rope};

pub struct Reader<R> {
    pipe: Option<R>,
    lines: Lines,
    buffer: BytesMut,
    turn: Turn,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(pipe: R, limit: usize) -> Self {
        Self { pipe: Some(pipe), lines: Lines::new(limit), buffer: BytesMut::new(), turn: Turn::default() }
    }

    /// The next line that is not blank. The last one needs no line end.
    pub async fn next(&mut self) -> Option<Line> {
        loop {
            match self.lines.pop() {
                Some(Line::Whole(line)) if line.trim_ascii().is_empty() => continue,
                Some(line) => return Some(line),
                None => {}
            }
            self.turn.end_if_due().await;
            if self.buffer.capacity() < 8 << 10 {
                self.buffer.reserve(64 << 10);
            }
            if !self.pipe.as_mut()?.read_buf(&mut self.buffer).await.is_ok_and(|read| read > 0) {
                self.pipe = None;
                self.buffer.extend_from_slice(b"\n");
            }
            self.turn.count(self.buffer.len());
            self.lines.push(self.buffer.split().freeze());
        }
    }
}

/// Writes messages until their senders have gone. Those that are ready together go out together.
pub async fn write(pipe: impl AsyncWrite + Unpin, mut messages: mpsc::Receiver<Rope>) -> std::io::Result<()> {
    let mut pipe = BufWriter::new(pipe);
    while let Some(mut message) = messages.recv().await {
        message.raw("\n");
        while let Some(piece) = message.pop() {
            pipe.write_all(&piece).await?;
        }
        if messages.is_empty() {
            pipe.flush().await?;
        }
    }
    Ok(())
}
