//! How to get from a frame to its caller's.

use gimli::{CfaRule, RegisterRule, UnwindExpression, UnwindTableRow};

use super::Cut;
use super::abi::{Abi, Register};
use super::expression::Expression;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Rule {
    Table(Recipe),
    /// The thread's first function.
    Outermost,
    /// Just after `clone`: the new thread, in which `result` is zero, has no caller yet.
    Cloned {
        result: Register,
        parent: Recipe,
    },
    /// `caller's fp = [fp]`, `return address = [fp + 8]`.
    FramePointer,
    Stop(Cut),
}

/// One row of an unwind table. Offsets count from the canonical frame address (CFA), which is the caller's
/// stack pointer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    pub cfa: Cfa,
    /// `register = [CFA + offset]`, which is all that nearly every row says.
    pub spills: Box<[(Register, i32)]>,
    pub others: Box<[(Register, Recovery)]>,
    /// The register that holds the return address once the others are restored.
    pub return_address: Register,
    /// Whether that address carries a pointer authentication code.
    pub is_signed: bool,
    /// Whether the next frame was interrupted by a signal, and not making a call.
    pub is_signal_return: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Cfa {
    /// `CFA = register + offset`
    Offset(Register, i32),
    Computed(Expression),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Recovery {
    Lost,
    /// `register = CFA + offset`
    Offset(i32),
    /// `register = other register`
    Copy(Register),
    /// `register = [expression]`
    At(Expression),
    /// `register = expression`
    Computed(Expression),
}

impl Recipe {
    /// A frame of `size` bytes above `stack_pointer`.
    pub(super) fn new(
        stack_pointer: Register,
        size: i32,
        return_address: Register,
        spills: impl IntoIterator<Item = (Register, i32)>,
    ) -> Self {
        Self {
            cfa: Cfa::Offset(stack_pointer, size),
            spills: spills.into_iter().collect(),
            others: Box::default(),
            return_address,
            is_signed: false,
            is_signal_return: false,
        }
    }

    /// Where `register` is saved, from the CFA.
    pub(super) fn spill_of(&self, register: Register) -> Option<i32> {
        self.spills.iter().find(|spill| spill.0 == register).map(|spill| spill.1)
    }
}

impl Rule {
    /// The rule that `row` states, or `None` if it makes no sense.
    pub(super) fn from_row(
        abi: &Abi,
        row: &UnwindTableRow<usize>,
        return_address: gimli::Register,
        is_signal_return: bool,
        expression: impl Fn(&UnwindExpression<usize>) -> Option<Expression>,
    ) -> Option<Self> {
        let tracked = |register: gimli::Register| {
            (usize::from(register.0) < abi.perf_numbers.len()).then_some(register.0 as Register)
        };
        match row.register(return_address) {
            Some(RegisterRule::Undefined) => return Some(Self::Outermost),
            None | Some(RegisterRule::SameValue) if tracked(return_address)? == abi.program_counter => {
                return None;
            }
            _ => {}
        }
        let (mut spills, mut others) = (Vec::new(), Vec::new());
        for (register, rule) in row.registers() {
            let Some(register) = tracked(*register) else { continue };
            let recovery = match rule {
                RegisterRule::Offset(offset) => {
                    spills.push((register, (*offset).try_into().ok()?));
                    continue;
                }
                RegisterRule::SameValue => Recovery::Copy(register),
                RegisterRule::Register(other) => tracked(*other).map_or(Recovery::Lost, Recovery::Copy),
                RegisterRule::ValOffset(offset) => Recovery::Offset((*offset).try_into().ok()?),
                RegisterRule::Expression(at) => Recovery::At(expression(at)?),
                RegisterRule::ValExpression(value) => Recovery::Computed(expression(value)?),
                _ => Recovery::Lost,
            };
            others.push((register, recovery));
        }
        Some(Self::Table(Recipe {
            cfa: match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    Cfa::Offset(tracked(*register)?, (*offset).try_into().ok()?)
                }
                CfaRule::Expression(value) => Cfa::Computed(expression(value)?),
            },
            spills: spills.into(),
            others: others.into(),
            return_address: tracked(return_address)?,
            is_signed: row.register(gimli::AArch64::RA_SIGN_STATE) == Some(RegisterRule::Constant(1)),
            is_signal_return,
        }))
    }
}
