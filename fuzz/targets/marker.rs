#![no_main]

use quota_protocol::marker::Marker;

libfuzzer_sys::fuzz_target!(|comment: &str| {
    let theirs = Marker::default().write(comment);
    assert!(Marker::read(&theirs).is_empty());
    for marker in [Marker::read(comment), Marker { held: true, ..Marker::default() }] {
        let marked = marker.write(comment);
        assert_eq!(Marker::read(&marked), marker);
        assert_eq!(Marker::default().write(&marked), theirs);
    }
});
