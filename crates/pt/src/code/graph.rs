//! The code that has run, read once and linked into a graph.
//!
//! Links stay within a section, so they hold in every address space that maps it. A link to an address
//! outside leads to a node that is never read, and is looked up afresh each time.

use std::ops::{Index, Range};

use rustc_hash::FxHashMap;

use super::instruction::{LONGEST_INSTRUCTION, Run, read_run};
use super::{Image, Instructions, Kind, Section};
use crate::{Fault, Mode};

pub(crate) type NodeId = u32;

const RECENT_TARGETS: usize = 1 << 12;
const LINE_SIZE: u64 = 64;
const NO_NODE: NodeId = NodeId::MAX;

/// A run of instructions. It has none until it is read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub(crate) instructions: Instructions,
    /// The node after it in memory.
    pub(crate) next: NodeId,
    /// Where a direct branch goes; `next` for any other instruction.
    pub(crate) taken: NodeId,
    area: u32,
    pub(crate) kind: Kind,
    /// Whether it leaves `next` for a compressed return. A call of the next instruction does not.
    pub(crate) pushes: bool,
}

impl Node {
    #[inline]
    pub(crate) fn is_read(&self) -> bool {
        self.instructions.count() > 0
    }
}

/// A section, as code of one width.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Area {
    section: u32,
    range: Range<u64>,
    mode: Mode,
}

#[derive(Debug)]
pub(crate) struct Graph {
    nodes: Vec<Node>,
    /// The newest node in each area's line of code, and for each node the one before it in its line. Code
    /// that runs together lies together, so this waits for memory far less than a table of addresses would.
    lines: FxHashMap<(u32, u64), NodeId>,
    neighbours: Vec<NodeId>,
    areas: Vec<Area>,
    area_ids: FxHashMap<Area, u32>,
    /// The width that addresses are looked up with.
    mode: Mode,
    /// Addresses of the current space and mode, by their low bits. An empty slot has one that cannot be there.
    recent: Box<[(u64, NodeId); RECENT_TARGETS]>,
    filled_slots: Vec<usize>,
}

#[inline]
fn slot_of(address: u64) -> usize {
    (address ^ address >> 12) as usize % RECENT_TARGETS
}

fn empty_slot(slot: usize) -> (u64, NodeId) {
    (slot as u64 ^ 1, 0)
}

impl Graph {
    pub(crate) fn new() -> Self {
        Self {
            nodes: Vec::new(),
            lines: FxHashMap::default(),
            neighbours: Vec::new(),
            areas: Vec::new(),
            area_ids: FxHashMap::default(),
            mode: Mode::default(),
            recent: Box::new(std::array::from_fn(empty_slot)),
            filled_slots: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub(crate) fn section_of(&self, node: &Node) -> u32 {
        self.areas[node.area as usize].section
    }

    #[inline]
    pub(crate) fn address(&self, id: NodeId) -> u64 {
        self[id].instructions.start()
    }

    pub(crate) fn mode(&self) -> Mode {
        self.mode
    }

    #[inline]
    pub(crate) fn set_mode(&mut self, mode: Mode) {
        if self.mode != mode {
            self.mode = mode;
            self.leave_space();
        }
    }

    /// Forgets which sections addresses were found in.
    pub(crate) fn leave_space(&mut self) {
        for slot in self.filled_slots.drain(..) {
            self.recent[slot] = empty_slot(slot);
        }
    }

    /// The node at `address` in the current space. Missing code is no error until it has to be read.
    #[inline]
    pub(crate) fn locate(&mut self, address: u64, image: &mut impl Image) -> NodeId {
        match self.recent[slot_of(address)] {
            (recent, id) if recent == address => id,
            _ => self.look_up(address, image),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, address: u64, image: &mut impl Image) -> NodeId {
        let Section { id: section, range } =
            image.section(address).unwrap_or(Section { id: u32::MAX, range: 0..0 });
        let area =
            *self.area_ids.entry(Area { section, range, mode: self.mode }).or_insert_with_key(|area| {
                self.areas.push(area.clone());
                self.areas.len() as u32 - 1
            });
        let (id, slot) = (self.node_at(area, address), slot_of(address));
        if self.recent[slot] == empty_slot(slot) {
            self.filled_slots.push(slot);
        }
        self.recent[slot] = (address, id);
        id
    }

    fn node_at(&mut self, area: u32, address: u64) -> NodeId {
        let newest = self.lines.entry((area, address / LINE_SIZE)).or_insert(NO_NODE);
        let mut id = *newest;
        while let Some(node) = self.nodes.get(id as usize) {
            if node.instructions.start() == address {
                return id;
            }
            id = self.neighbours[id as usize];
        }
        self.neighbours.push(std::mem::replace(newest, self.nodes.len() as NodeId));
        let instructions = Instructions::none_at(address);
        self.nodes.push(Node { instructions, next: 0, taken: 0, area, kind: Kind::Plain, pushes: false });
        *newest
    }

    /// Whether the node's address lies in its own section.
    pub(crate) fn is_inside(&self, id: NodeId) -> bool {
        self.areas[self[id].area as usize].range.contains(&self.address(id))
    }

    /// The node with its instructions. For one outside its section, that of the section that it lies in.
    #[inline(always)]
    pub(crate) fn read(&mut self, id: NodeId, image: &mut impl Image) -> Result<Node, Fault> {
        let id = if self[id].is_read() { id } else { self.read_first_time(id, image)? };
        Ok(self[id])
    }

    #[inline(never)]
    fn read_first_time(&mut self, mut id: NodeId, image: &mut impl Image) -> Result<NodeId, Fault> {
        if !self.is_inside(id) {
            id = self.locate(self.address(id), image);
            if self[id].is_read() {
                return Ok(id);
            } else if !self.is_inside(id) {
                return Err(Fault::NoCode);
            }
        }
        let area = self[id].area;
        let Run { instructions, kind, target } =
            self.areas[area as usize].read_run(self.address(id), image)?;
        let next = self.node_at(area, instructions.end());
        let is_direct = matches!(kind, Kind::Jump | Kind::Call | Kind::Conditional);
        let taken = if is_direct { self.node_at(area, target) } else { next };
        let pushes = kind == Kind::IndirectCall || kind == Kind::Call && taken != next;
        self.nodes[id as usize] = Node { instructions, next, taken, area, kind, pushes };
        Ok(id)
    }
}

impl Area {
    fn read_run(&self, address: u64, image: &mut impl Image) -> Result<Run, Fault> {
        let mut code = [0; 8 * LONGEST_INSTRUCTION];
        let room = (self.range.end - address).min(code.len() as u64) as usize;
        let size = image.read(self.section, address, &mut code[..room]);
        read_run(&code[..size], address, self.mode).or_else(|fault| {
            // The instruction may go on in the next section.
            let is_at_edge = size == room && size < LONGEST_INSTRUCTION;
            let next = is_at_edge.then(|| image.section(self.range.end)).flatten().ok_or(fault)?;
            let more = image.read(next.id, self.range.end, &mut code[size..LONGEST_INSTRUCTION]);
            read_run(&code[..size + more], address, self.mode)
        })
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }
}
