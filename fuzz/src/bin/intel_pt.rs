//! Eight bytes of settings, the code, and from the first PSB on a trace. The profiler must agree with the decoder.

#![no_main]

use libfuzzer_sys::fuzz_target;
use perfscope_pt::{
    Config, Cpu, Decoder, Events, Item, Packets, Pieces, Profiler, RawImage, Resume, Timing, find_psb,
};

/// Where the `random_run` example of perfscope-pt puts its code, so that its runs serve as seeds.
const ADDRESS: u64 = 0x7f00_1234_f000;

fuzz_target!(|bytes: &[u8]| {
    let Some((&[model, resume, size, period, tsc, crystal, nominal_ratio, _], rest)) =
        bytes.split_first_chunk()
    else {
        return;
    };
    let mut config = Config::default();
    config.cpu = Some(Cpu::new(6, model));
    config.resume = if resume % 2 == 0 { Resume::NextPsb } else { Resume::NextAddress };
    config.timing = Timing::new(period, (tsc.into(), crystal.into()), nominal_ratio);
    let (code, trace) = rest.split_at(find_psb(rest).unwrap_or(0));
    let mut image = RawImage::default();
    image.add(ADDRESS, code.to_vec());

    Packets::new(trace, &config).flatten().for_each(|(_, packet)| _ = packet.to_string());
    Events::new(trace, &config).for_each(drop);
    let (mut decoder, mut profiler) = (Decoder::new(config, &image), Profiler::new(config, &image));
    let mut decoded = 0;
    for piece in Pieces::new(trace, usize::from(size) * 16 + 1).map(Result::unwrap) {
        decoder.decode(piece.clone(), |item| {
            if let Item::Block(block) = item {
                decoded += block.instructions.addresses().count() as u64;
            }
        });
        profiler.add(piece, drop);
    }
    let counts = profiler.take_counts().into_iter();
    let counted: u64 = counts.map(|count| count.times * count.instructions.addresses().count() as u64).sum();
    assert_eq!(counted, decoded);
});
