//! Text is first written with a gap for each place in the code. Many gaps are then filled at once, so that
//! their waits for memory overlap.

use std::ops::Range;

use perfscope_format::Sample;

use super::ScriptOptions;
use super::address::address_column;
use super::places::{Places, StyleId, Template};
use crate::addresses::code_meaning;
use crate::prefetch::prefetch;
use crate::recording::Context;
use crate::resolve::{BATCH, Query, Resolved, Resolver};
use crate::text::hexadecimal;

/// The most that is filled in around a template: a tab and two numbers.
const MOST_FILLED_IN: usize = 1 + 16 + 16;
/// Pieces up to this long are copied with what follows them, which takes no call and no branch.
const BLOCK: usize = 64;

#[derive(Clone, Copy)]
struct Gap {
    /// Where it is in the text.
    at: usize,
    /// `None` for a sampled address that is only counted for the trust summary.
    style: Option<StyleId>,
}

/// The gaps in one text.
#[derive(Default)]
pub(super) struct Gaps {
    /// One for each query.
    gaps: Vec<Gap>,
    queries: Vec<Query>,
    resolved: Vec<Resolved>,
    /// What goes in each gap, with its position among the queries.
    fillings: Vec<(usize, Template)>,
    /// The text from the first gap on.
    draft: Vec<u8>,
}

impl Gaps {
    /// Leaves a gap at the end of `text`.
    #[inline]
    pub(super) fn leave(&mut self, query: Query, style: Option<StyleId>, text: &[u8]) {
        self.queries.push(query);
        self.gaps.push(Gap { at: text.len(), style });
    }

    /// Leaves one for each of the `most` first frames of a stack.
    #[inline]
    pub(super) fn leave_stack(
        &mut self,
        context: &Context,
        resolver: &mut Resolver,
        sample: &Sample<'_>,
        most: usize,
        style: StyleId,
        text: &[u8],
    ) {
        resolver.stack_queries(context, sample, most, &mut self.queries);
        self.gaps.resize(self.queries.len(), Gap { at: text.len(), style: Some(style) });
    }

    #[inline]
    pub(super) fn are_many(&self) -> bool {
        self.gaps.len() >= BATCH
    }

    pub(super) fn fill(
        &mut self,
        context: &Context,
        options: &ScriptOptions,
        resolver: &mut Resolver,
        places: &mut Places,
        text: &mut Vec<u8>,
    ) {
        let Some(&Gap { at: first, .. }) = self.gaps.first() else { return };
        resolver.resolve_all(&context.timeline, &self.queries, &mut self.resolved);
        let gaps = || self.gaps.iter().zip(&self.resolved);
        gaps().for_each(|(gap, at)| places.prefetch(gap.style, at.location));
        self.draft.clear();
        self.draft.extend_from_slice(&text[first..]);
        self.fillings.clear();
        let mut room = text.len() + BLOCK;
        for (position, (gap, at)) in gaps().enumerate() {
            let Some(style) = gap.style else {
                places.judge(context, resolver, at.location);
                continue;
            };
            let template = places.template(context, options, resolver, style, at.location);
            [template.start, template.end]
                .into_iter()
                .for_each(|at| prefetch(places.all_text(), at as usize));
            room += (template.end - template.start) as usize + MOST_FILLED_IN;
            self.fillings.push((position, template));
        }

        text.resize(room, 0);
        let (mut pen, mut copied, all) = (Pen { page: text, at: first }, 0, places.all_text());
        for &(position, Template { start, digits, end, function_start, has_column, in_kernel }) in
            &self.fillings
        {
            let (until, offset) = (self.gaps[position].at - first, self.resolved[position].offset);
            if until > copied {
                pen.copy(&self.draft, std::mem::replace(&mut copied, until)..until);
            }
            if has_column {
                pen.put(*b"\t", 1);
                pen.put(address_column(code_meaning(in_kernel), context, offset), 16);
            }
            pen.copy(all, start as usize..digits.0 as usize);
            if digits.1 > digits.0 {
                let (number, length) = hexadecimal(offset.wrapping_sub(function_start));
                pen.put(number, length);
                pen.copy(all, digits.1 as usize..end as usize);
            }
        }
        pen.copy(&self.draft, copied..self.draft.len());
        let end = pen.at;
        text.truncate(end);
        self.gaps.clear();
        self.queries.clear();
    }
}

/// Writes where there is known to be room. Unlike a vector's length, its position stays in a register.
struct Pen<'a> {
    page: &'a mut [u8],
    at: usize,
}

impl Pen<'_> {
    /// Keeps the first `length` of `bytes`.
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N], length: usize) {
        self.page[self.at..][..N].copy_from_slice(&bytes);
        self.at += length;
    }

    #[inline(always)]
    fn copy(&mut self, text: &[u8], range: Range<usize>) {
        match text[range.start..].first_chunk::<BLOCK>() {
            Some(&block) if range.len() <= BLOCK => self.put(block, range.len()),
            _ => {
                self.page[self.at..][..range.len()].copy_from_slice(&text[range.clone()]);
                self.at += range.len();
            }
        }
    }
}
