//! Seeded garbling, for the tests of whatever reads users' text.

/// What parsers tend to trip on.
#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "", " ", "\t", "\r", "\n", "\r\n", "#", "=", ":", ",", ";", "-", "+", "*", "[", "]", "(x", ")", "@", "%", "'", "$(", "K", "G",
    "0", "-1", "65536", "4294967296", "18446744073709551615", "99999999999999999999",
    "\u{feff}", "\u{a0}", "\u{130}", "\u{663}", "\x1b",
];

/// Endless variants of `sound`, each with a few pieces dropped, replaced, or copied from elsewhere in it.
pub fn garbled(sound: &str) -> impl Iterator<Item = String> {
    let mut random = fastrand::Rng::with_seed(8);
    std::iter::repeat_with(move || {
        let mut text = sound.to_string();
        for _ in 0..random.usize(1..5) {
            let [place, source] = [&*text, sound].map(|text| {
                let start = text.floor_char_boundary(random.usize(..=text.len()));
                let most = 1 << random.u32(..5);
                start..text.floor_char_boundary(start + random.usize(..most))
            });
            text.replace_range(
                place,
                if random.bool() { &sound[source] } else { AWKWARD[random.usize(..AWKWARD.len())] },
            );
        }
        text
    })
}

/// Gives `parse` many variants of a file. It must take some and refuse some, with a short message that can't steer a
/// terminal, and make the same of each however it was saved. Returns what it made of them.
pub fn assert_robust<T: PartialEq + std::fmt::Debug>(sound: &str, parse: impl Fn(&str) -> Result<T, String>) -> Vec<T> {
    const VARIANTS: usize = 10_000;
    let judge = |text: String| {
        let (outcome, saved) =
            (parse(&text), text.replace("\r\n", "\n").to_ascii_uppercase().replace(' ', " \t").replace('\n', " \r\n"));
        assert_eq!(outcome.as_ref().ok(), parse(&format!("\u{feff}{saved}")).as_ref().ok(), "{text:?}");
        outcome.inspect_err(|message| assert!(message.len() < 400 && !message.contains('\x1b'), "{message}")).ok()
    };
    let taken: Vec<_> = garbled(sound).take(VARIANTS).filter_map(judge).collect();
    assert!((VARIANTS / 100..VARIANTS * 9 / 10).contains(&taken.len()), "{} were taken", taken.len());
    taken
}
