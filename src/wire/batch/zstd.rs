//! Decodes zstd with a small window. Its highest levels declare up to 128 MiB, and hardly ever use that much.

use std::io::{self, Cursor, Read};

use bytes::{Buf, Bytes};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const HAS_CHECKSUM: u8 = 1 << 2;
const SINGLE_SEGMENT: u8 = 1 << 5;
/// 24 MiB, as a frame's header puts it. That reaches back over the largest record.
const NARROW_WINDOW: u8 = (24 - 10) << 3 | 4;

/// Decodes as though the window were narrow. Unlike libzstd, `ruzstd` fails where a frame reaches
/// further back than that, and libzstd then takes over with the full window.
struct Narrowed {
    frames: Option<Bytes>,
    stream: Box<dyn Read + Send>,
    position: u64,
}

pub fn decoder(frames: Bytes) -> io::Result<Box<dyn Read + Send>> {
    let narrowed = narrow_header(&frames).and_then(|(header, blocks)| {
        let blocks = frames.slice_ref(blocks).reader();
        // A used decoder allocates its window at once. A new one grows it, which takes twice the memory.
        let mut used = FrameDecoder::new();
        used.init(&header[..]).ok()?;
        StreamingDecoder::new_with_decoder(Read::chain(Cursor::new(header), blocks), used).ok()
    });
    match narrowed {
        Some(stream) => {
            Ok(Box::new(Narrowed { frames: Some(frames), stream: Box::new(stream), position: 0 }))
        }
        None => with_full_window(frames),
    }
}

fn with_full_window(frames: Bytes) -> io::Result<Box<dyn Read + Send>> {
    Ok(Box::new(zstd::Decoder::with_buffer(frames.reader())?))
}

/// If the frame declares a wider window: a header with the narrow one, and the frame's blocks.
fn narrow_header(frame: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut rest = frame.strip_prefix(&MAGIC)?;
    let flags = rest.try_get_u8().ok()?;
    let is_single = flags & SINGLE_SEGMENT != 0;
    let window = if is_single { None } else { Some(rest.try_get_u8().ok()?) };
    rest.split_off(..[0, 1, 2, 4][usize::from(flags & 3)])?;
    let content_bytes =
        rest.try_get_uint_le([usize::from(is_single), 2, 4, 8][usize::from(flags >> 6)]).ok()?;
    let is_wide = window.map_or(content_bytes > window_bytes(NARROW_WINDOW), |window| window > NARROW_WINDOW);
    is_wide.then(|| ([&MAGIC[..], &[flags & HAS_CHECKSUM, NARROW_WINDOW]].concat(), rest))
}

fn window_bytes(descriptor: u8) -> u64 {
    (8 + u64::from(descriptor & 7)) << (7 + (descriptor >> 3))
}

impl Read for Narrowed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let outcome = self.stream.read(out);
        self.position += *outcome.as_ref().unwrap_or(&0) as u64;
        // `ruzstd` also stops at the end of the first frame.
        let Some(frames) = self.frames.take_if(|_| !matches!(outcome, Ok(1..))) else { return outcome };
        self.stream = with_full_window(frames)?;
        io::copy(&mut self.stream.by_ref().take(self.position), &mut io::sink())?;
        self.stream.read(out)
    }
}
