//! Measures this crate on an arm64 PMU that counts exactly. `checks/test_counting_guest.py` judges the figures.
//!
//! Usage: `arm64_proof loop|cost|between|wrap|multiplex|throttle`. It prints one JSON object.

#[cfg(not(target_arch = "aarch64"))]
fn main() -> Result<(), &'static str> {
    Err("this program is for arm64")
}

#[cfg(target_arch = "aarch64")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let figures = match std::env::args().nth(1).unwrap_or_default().as_str() {
        "loop" => proofs::known_loop(),
        "cost" => proofs::cost(),
        "between" => proofs::between("instructions:u", 0, 1_000_000),
        "wrap" => proofs::between("armv8*/cpu_cycles,rdpmc/", 0, 9 << 30),
        "multiplex" => proofs::between("instructions:u", 11, 40_000_000),
        "throttle" => proofs::throttle(),
        other => return Err(format!("no proof is called {other:?}").into()),
    }?;
    let fields: Vec<_> = figures.iter().map(|(name, value)| format!("{name:?}: {value}")).collect();
    println!("{{{}}}", fields.join(", "));
    Ok(())
}

#[cfg(target_arch = "aarch64")]
mod proofs {
    use std::hint::black_box;

    use perfscope_events::{Counters, FastCounter, Method, Reading, Result, Sampler};

    type Figures = Result<Vec<(&'static str, i128)>>;

    /// Two instructions a turn.
    #[inline(always)]
    #[expect(unsafe_code, reason = "only assembly has a known length")]
    fn spin(turns: u64) {
        // SAFETY: it only counts a register down.
        unsafe { std::arch::asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) turns => _) }
    }

    fn exact(reading: &Reading) -> i128 {
        reading.exact().map_or(-1, i128::from)
    }

    /// The register's width, or 0 for the system call.
    fn bits(counter: &FastCounter) -> i128 {
        if let Method::Register { bits } = counter.method() { bits.into() } else { 0 }
    }

    /// What a million more turns add, by each way of counting. The least of a few tries leaves out the
    /// rare read that an interrupt makes start again.
    pub(crate) fn known_loop() -> Figures {
        #[inline(never)]
        fn fast(counter: &FastCounter, turns: u64) -> Result<i128> {
            let start = counter.read()?;
            spin(turns);
            Ok(exact(&counter.read()?.since(&start)))
        }
        #[inline(never)]
        fn grouped(counters: &mut Counters, turns: u64) -> Result<i128> {
            Ok(exact(&counters.measure(|| spin(turns))?.1["instructions:u"]))
        }
        let added = |count: &mut dyn FnMut(u64) -> Result<i128>| -> Result<i128> {
            let mut least =
                |turns| (0..3).try_fold(i128::MAX, |least, _| count(black_box(turns)).map(|n| n.min(least)));
            Ok(least(1_001_000)? - least(1000)?)
        };
        let (counter, mut counters) =
            (FastCounter::open("instructions:u")?, Counters::open("{cycles,instructions}:u")?);
        Ok(vec![
            ("bits", bits(&counter)),
            ("fast", added(&mut |turns| fast(&counter, turns))?),
            ("grouped", added(&mut |turns| grouped(&mut counters, turns))?),
        ])
    }

    /// The instructions, the kernel's included, from one read to the next.
    pub(crate) fn cost() -> Figures {
        let counter = FastCounter::open("instructions")?;
        let mut least = u64::MAX;
        for _ in 0..100 {
            // Nothing of one read may be hoisted out, shared with the other, or left undone.
            let first = black_box(black_box(&counter).read()?);
            let second = black_box(black_box(&counter).read()?);
            least = least.min(second.raw() - first.raw());
        }
        Ok(vec![("bits", bits(&counter)), ("instructions", least.into())])
    }

    /// Compares register reads with `read(2)` of the same event, beside `rivals`, until it has counted `until`.
    pub(crate) fn between(event: &str, rivals: usize, until: u64) -> Figures {
        let counter = FastCounter::open(event)?;
        let others = (rivals > 0).then(|| Counters::open(&vec![event; rivals].join(","))).transpose()?;
        others.iter().try_for_each(Counters::enable)?;
        let (start, mut reads, mut by_register, mut outside) = (counter.read()?, 0, 0, 0);
        let mut now = start;
        while now.raw() < until {
            spin(20_000);
            let before = counter.read_by_syscall()?;
            now = counter.read()?;
            outside += i128::from(!(before.raw()..=counter.read_by_syscall()?.raw()).contains(&now.raw()));
            by_register += i128::from(bits(&counter) > 0);
            reads += 1;
        }
        let total = now.since(&start);
        let coverage = if let Reading::Estimate { coverage, .. } = total { coverage } else { 1.0 };
        Ok(vec![
            ("bits", bits(&counter)),
            ("reads", reads),
            ("by_register", by_register),
            ("outside", outside),
            ("total", total.value().map_or(-1, i128::from)),
            ("spun", reads * 40_000),
            ("coverage_percent", (coverage * 100.0) as i128),
        ])
    }

    /// A leader that fires on every cycle, above a member that is switched off.
    pub(crate) fn throttle() -> Figures {
        let mut sampler = Sampler::open("{cycles/period=1,name=leader/,instructions/name=member/}:u")?;
        sampler.disable_member("member")?;
        sampler.enable()?;
        for _ in 0..20 {
            spin(1_000_000);
            sampler.records().for_each(drop);
        }
        sampler.disable()?;
        let readings = sampler.read()?;
        Ok(vec![
            ("throttles", sampler.gaps().throttles.into()),
            ("member", exact(&readings["member"])),
            ("leader_is_partial", matches!(readings["leader"], Reading::Partial(1..)).into()),
        ])
    }
}
