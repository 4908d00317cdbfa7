//! The text of `--constraint`, as far as it rules nodes in or out.

use crate::request::Request;

/// A constraint made of names and only one of `&` and `|`, or else one that we do not try to read.
pub struct Constraint<'a> {
    text: &'a str,
}

impl<'a> Constraint<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text }
    }

    pub fn of(request: &'a Request) -> Self {
        Self::new(request.constraint.as_deref().unwrap_or(""))
    }

    /// Whether [`Self::allows`] is exact, and not just never wrongly false.
    pub fn is_plain(&self) -> bool {
        let mixed = self.text.contains('|') && self.text.contains(['&', ',']);
        !mixed && !self.text.contains(['[', '(', '*', '!'])
    }

    pub fn allows(&self, features: &[String]) -> bool {
        let has = |name: &str| features.iter().any(|feature| feature == name);
        if !self.is_plain() {
            true
        } else if self.text.contains('|') {
            self.text.split('|').any(has)
        } else {
            self.text.split(['&', ',']).filter(|name| !name.is_empty()).all(has)
        }
    }

    /// The nodes that counts such as `[a*2&b*1]` call for.
    pub fn counted_nodes(&self) -> u32 {
        let counts = self.text.split('*').skip(1).map(|after| {
            let digits = after.split(|c: char| !c.is_ascii_digit()).next().unwrap_or("");
            digits.parse::<u32>().unwrap_or(if digits.is_empty() { 0 } else { u32::MAX })
        });
        counts.fold(0, u32::saturating_add)
    }
}
