//! Decode and encode Intel Processor Trace.
//!
//! | Layer | Reads | Gives |
//! | --- | --- | --- |
//! | [`Packets`] | bytes | each [`Packet`] as it is stored |
//! | [`Events`] | packets | each [`Event`], with whole addresses and the time |
//! | [`Decoder`] | events and an [`Image`] of the code | the path, as [`Item`]s |
//! | [`Profiler`] | the same | how often each block ran, many times faster |
//!
//! [`Pieces`] cuts a trace of any length into parts that decode on their own, on any core.
//! [`Encoder`] writes traces.
//!
//! ```
//! use perfscope_pt::{Config, Decoder, Encoder, Item, Piece, RawImage};
//!
//! let mut image = RawImage::default();
//! image.add(0x1000, vec![0x90, 0x75, 0xfd, 0x0f, 0x05]); // again: nop; jne again; syscall
//!
//! let mut encoder = Encoder::new();
//! encoder.sync(Some(0x1000), None).conditional(true).conditional(false).disable(None);
//!
//! let mut path = Vec::new();
//! Decoder::new(Config::default(), &image).decode(Piece::whole(encoder.take()), |item| {
//!     if let Item::Block(block) = item {
//!         path.extend(block.instructions.addresses());
//!     }
//! });
//! assert_eq!(path, [0x1000, 0x1001, 0x1000, 0x1001, 0x1003]);
//! ```

mod block;
mod clock;
mod code;
mod config;
mod encoder;
mod error;
mod event;
mod packet;
mod pieces;
mod profile;

pub use block::{Block, Decoder, Item};
pub use clock::Clock;
pub use code::{Context, Image, Instructions, Kind, RawImage, Section};
pub use config::{Config, Cpu, Resume, Timing};
pub use encoder::Encoder;
pub use error::{Error, Fault};
pub use event::{Event, Events};
pub use packet::{Ip, Mode, Outcomes, Packet, Packets, find_psb};
pub use pieces::{Piece, Pieces};
pub use profile::{Count, Profiler};
