//! A sample's call stack.

use perfscope_format::record::context;
use perfscope_format::{CpuMode, Sample};

use super::{Resolved, Resolver, Scope};
use crate::recording::Context;

impl Resolver {
    /// Replaces `frames` with the stack of a sample of the thread that was entered last, innermost first.
    #[inline]
    pub(crate) fn stack(&mut self, context: &Context, sample: &Sample<'_>, frames: &mut Vec<Resolved>) {
        frames.clear();
        let mut words = sample.callchain.iter();
        if self.walk(context, sample, &mut words, frames) {
            let deferred = words.next().map(|cookie| context.deferred_frames(cookie)).unwrap_or_default();
            self.walk(context, sample, &mut [context::USER].iter().chain(deferred).copied(), frames);
        }
    }

    /// Resolves the words of a call chain. Returns whether it stopped at a marker for deferred frames.
    #[inline]
    fn walk(
        &mut self,
        context: &Context,
        sample: &Sample<'_>,
        words: &mut impl Iterator<Item = u64>,
        frames: &mut Vec<Resolved>,
    ) -> bool {
        let timeline = &context.timeline;
        let mut scope = Scope::of(&self.task, CpuMode::User);
        let mut entering_user = false;
        for word in words {
            if word >= context::LOWEST {
                let mode = match word {
                    context::KERNEL => CpuMode::Kernel,
                    context::USER => CpuMode::User,
                    context::USER_DEFERRED => return true,
                    context::HYPERVISOR | context::GUEST | context::GUEST_KERNEL | context::GUEST_USER => {
                        CpuMode::Hypervisor
                    }
                    // A frame pointer led to a small negative number, so nothing beyond it is a frame.
                    _ => break,
                };
                scope = Scope::of(&self.task, mode);
                entering_user = mode == CpuMode::User && sample.mode == CpuMode::Kernel;
                continue;
            }
            if std::mem::take(&mut entering_user) && timeline.user_mapping(self.task.user, word).is_none() {
                let in_exec = timeline.user_mapping(self.task.before_exec, word).is_some();
                scope = if in_exec { Scope::user(self.task.before_exec) } else { scope };
            }
            frames.push(self.resolve(timeline, scope, word));
            scope = scope.returning();
        }
        false
    }
}
