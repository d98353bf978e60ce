//! Files that a release wrote must open, whole, in every later one. Never rewrite these fixtures.

use perfscope_format::section::Hostname;
use perfscope_format::{Reader, RecordType};

#[test]
fn version_1_of_our_own_parts_is_read() {
    // The file's recorder was killed, so all that it says comes from the early features.
    for fixture in [&include_bytes!("fixtures/killed-v1.data")[..], include_bytes!("fixtures/pipe-v1.data")] {
        let mut reader = Reader::from_stream(fixture).unwrap();
        let mut addresses = Vec::new();
        while let Some(block) = reader.next_block().unwrap() {
            let samples = block.records().filter(|raw| raw.kind == RecordType::SAMPLE);
            addresses.extend(samples.map(|raw| block.codec.sample(&raw).unwrap().ip));
        }
        let (metadata, notes) = (reader.metadata(), reader.metadata().notes().unwrap());
        assert_eq!((addresses, metadata.events[0].display_name()), (vec![0x10, 0x20], "ticks".into()));
        assert_eq!(metadata.get(), Some(Hostname("host".into())));
        let [remark] = &notes.remarks[..] else { panic!("{notes:?}") };
        assert_eq!(
            (&*remark.kind, remark.share, &*remark.message, &*remark.remedy),
            ("kind", Some(0.25), "Message.", "Remedy.")
        );
        assert_eq!(notes.facts["key"], "value");
    }
}
