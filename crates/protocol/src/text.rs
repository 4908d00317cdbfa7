//! Users' text in our messages.

/// The most characters of a user's own text that go into a message.
const LONGEST_NAME: usize = 64;

/// Text from a request, made safe to put in a line for a terminal or a log.
pub fn plain(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars().take(LONGEST_NAME) {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    if text.chars().nth(LONGEST_NAME).is_some() {
        shown.push_str("...");
    }
    shown
}
