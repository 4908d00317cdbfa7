use quota_policy::file::amount::parse;
use quota_policy::limit::Limit;

#[test]
fn a_size_means_the_same_however_it_is_spelt() {
    for size in ["64G", "64g", "64GB", "64GiB", "64 GB", "65536M", "0.0625T", "67108864k"] {
        assert_eq!(parse(Limit::Memory, size), Ok(Some(65_536)), "{size}");
    }
}

#[test]
fn durations_read_as_in_slurm_and_maui() {
    for two_days in ["172800", "48h", "2d", "2 days", "1d24h", "2-00:00:00", "2-0", "48:00:00"] {
        assert_eq!(parse(Limit::CpuSeconds, two_days), Ok(Some(172_800)), "{two_days}");
    }
    for (text, seconds) in
        [("1.5h", 5400), ("30:15", 1815), ("1:00:00:01", 86_401), ("0-1:2", 3720)]
    {
        assert_eq!(parse(Limit::CpuSeconds, text), Ok(Some(seconds)), "{text}");
    }
}

#[test]
fn pe_keeps_its_fraction() {
    assert_eq!(parse(Limit::Pe, "2.675"), Ok(Some(2_675_000)));
}

#[test]
fn what_could_mean_two_things_is_refused() {
    for (limit, text) in [
        (Limit::Memory, "64"),
        (Limit::Memory, "64B"),
        (Limit::Memory, "1,5G"),
        (Limit::CpuSeconds, "20M"),
        (Limit::CpuSeconds, "1h30"),
        (Limit::CpuSeconds, "1:2:3:4:5"),
        (Limit::Jobs, "1.000"),
        (Limit::Jobs, "2.5"),
        (Limit::Jobs, "-1"),
        (Limit::Jobs, ""),
        (Limit::Pe, "nan"),
    ] {
        assert!(parse(limit, text).is_err(), "{text}");
    }
}

#[test]
fn a_huge_amount_does_not_wrap() {
    let digits = "9".repeat(60);
    for (limit, unit) in [
        (Limit::Jobs, ""),
        (Limit::Pe, ""),
        (Limit::Memory, "K"),
        (Limit::Memory, "T"),
        (Limit::CpuSeconds, "w"),
    ] {
        assert!(parse(limit, &format!("{digits}{unit}")).unwrap_err().contains("too large"));
    }
}
