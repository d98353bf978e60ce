//! The code that a trace ran through.

mod graph;
mod image;
mod instruction;

pub(crate) use graph::{Graph, Node, NodeId};
pub use image::{Context, Image, RawImage, Section};
pub use instruction::{Instructions, Kind};
